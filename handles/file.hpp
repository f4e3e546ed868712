// An MPI file. Every access completes before its call returns, so at a cut there is only a view and two
// positions to remember. The file's contents are rolled back with the application's other files.
#pragma once

#include <functional>
#include <optional>

#include "base/settings.hpp"
#include "handles/comm.hpp"
#include "handles/datatype.hpp"

namespace handles {

class File : public Object<File, MPI_File, Kind::File> {
 public:
  static MPI_File null() { return MPI_FILE_NULL; }
  // MPI_FILE_NULL has an object too, for its error handler.
  static File* lookup(MPI_File handle);
  static File& at(MPI_File handle) {
    File* const file = find(handle);
    if (file == nullptr) fail(MPI_ERR_FILE);
    return *file;
  }

  // These three are collective over `comm`. They change nothing but this object, and so need no lock.
  void open(const char* name, int access_mode);
  void close();
  int set_view(MPI_Offset displacement, MPI_Datatype element, MPI_Datatype layout, const char* representation,
               MPI_Info real_info);
  // Needs the lock, after set_view().
  void keep_view_types();

  static void remove(const char* name, MPI_Info real_info);
  // Runs `registration` now and after each restart.
  static void register_representation(std::function<int()> registration);
  static void register_representations_again();

  int mode() const { return mode_; }

  void describe();
  void rebuild(const std::vector<base::PathMapping>& path_map);

  MPI_File real = MPI_FILE_NULL;
  // A duplicate that only this file uses. Its counter counts the file's collective calls.
  Ref<Comm> comm;
  ErrhandlerSlot errhandler{MPI_ERRORS_RETURN};
  Hints hints;
  // Asking for the shared pointer makes MPI create it, so it is asked for only if it has moved.
  bool shared_pointer_used = false;
  // Of a split collective that has begun.
  std::optional<MPI_Status> split_status;

 private:
  struct View {
    MPI_Offset displacement = 0;
    MPI_Datatype element = MPI_BYTE;
    MPI_Datatype layout = MPI_BYTE;
    std::string representation;
  };

  int open_real(const std::string& name, int access_mode);
  int apply(const View& view, MPI_Info real_info) const;

  std::string given_;   // the name in the program's call
  std::string prefix_;  // such as "ufs:"
  std::string path_;    // absolute
  ino_t inode_ = 0;     // a restart opens whatever has that path, so it must still be this file
  int mode_ = 0;
  std::optional<View> view_;
  Ref<Datatype> element_;
  Ref<Datatype> layout_;

  // As of the last cut.
  MPI_Offset position_ = 0;
  MPI_Offset shared_position_ = 0;
  int atomic_ = 0;
};

}  // namespace handles
