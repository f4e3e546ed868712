#include "pmpi/fortran/bodies.hpp"

namespace pmpi::fortran {
namespace {

// `complete` may fail without setting `index`.
template <class Complete>
int with_index(int* index, Complete complete) {
  *index = MPI_UNDEFINED;
  const int code = complete();
  if (*index != MPI_UNDEFINED) ++*index;
  return code;
}

template <class Complete>
int with_indices(int* found, int* indices, Complete complete) {
  *found = MPI_UNDEFINED;
  const int code = complete();
  for (int i = 0; i < *found; ++i) ++indices[i];
  return code;
}

// Also gives the whole length of the value.
int read_info(MPI_Info info, Text key, int most, Text value, int* flag, int& length) {
  std::array<char, MPI_MAX_INFO_VAL + 1> text{};
  const int code =
      PMPI_Info_get(info, key.trimmed().c_str(), most < 0 ? most : MPI_MAX_INFO_VAL, text.data(), flag);
  if (code != MPI_SUCCESS || *flag == 0) return code;
  const std::string_view found(text.data());
  if (most > 0) value.assign(found.substr(0, most));
  length = static_cast<int>(found.size());
  return code;
}

}  // namespace

int Init() {
  locate_sentinels();
  return CKPT_FROM_FORTRAN(MPI_Init)(nullptr, nullptr);
}

int Init_thread(int wanted, int* provided) {
  locate_sentinels();
  return CKPT_FROM_FORTRAN(MPI_Init_thread)(nullptr, nullptr, wanted, provided);
}

int Waitany(int count, MPI_Request* requests, int* index, MPI_Status* status) {
  return with_index(index, [&] { return PMPI_Waitany(count, requests, index, status); });
}

int Testany(int count, MPI_Request* requests, int* index, int* flag, MPI_Status* status) {
  return with_index(index, [&] { return PMPI_Testany(count, requests, index, flag, status); });
}

int Waitsome(int count, MPI_Request* requests, int* found, int* indices, MPI_Status* statuses) {
  return with_indices(found, indices,
                      [&] { return PMPI_Waitsome(count, requests, found, indices, statuses); });
}

int Testsome(int count, MPI_Request* requests, int* found, int* indices, MPI_Status* statuses) {
  return with_indices(found, indices,
                      [&] { return PMPI_Testsome(count, requests, found, indices, statuses); });
}

int Info_get(MPI_Info info, Text key, int length, Text value, int* flag) {
  return read_info(info, key, length, value, flag, length);
}

int Info_get_string(MPI_Info info, Text key, int* length, Text value, int* flag) {
  return read_info(info, key, *length, value, flag, *length);
}

int Info_get_nthkey(MPI_Info info, int index, Text key) {
  std::array<char, MPI_MAX_INFO_KEY + 1> text{};
  const int code = PMPI_Info_get_nthkey(info, index, text.data());
  if (code == MPI_SUCCESS) key.assign(text.data());
  return code;
}

}  // namespace pmpi::fortran
