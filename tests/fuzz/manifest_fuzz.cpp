// The input is a manifest without its checksum, which is added so that mutations get past it.
#include "store/checksum.hpp"
#include "store/manifest.hpp"
#include "target.hpp"

namespace {

std::string sealed(const std::string& body) {
  return body + fmt::format(",\n  \"checksum\": \"{:016x}\"\n}}\n", store::checksum(body));
}

}  // namespace

std::vector<std::string> fuzz::seeds() {
  const store::JobRecord job{
      9, 4, {{"/bin/app", {"-x", "\xe9%"}, "/home", "1"}}, {{"/bin/app", 1, 2, 3}}, "mpich"};
  std::string text = store::encode(store::Manifest{3, job, {10, 20, 0.5, 1.5, true}, 1700000000, "0.1.0"});
  text.resize(text.size() - sealed("").size());
  store::decode_manifest(sealed(text));
  return {text};
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  store::Manifest manifest;
  try {
    manifest = store::decode_manifest(sealed({reinterpret_cast<const char*>(data), size}));
  } catch (const store::Damaged&) {
    return 0;
  }
  fuzz::require(manifest.job.ranks > 0 && !manifest.job.identities.empty());
  fuzz::require(store::decode_manifest(store::encode(manifest)) == manifest);
  fuzz::require(store::decode_job_record(store::encode(manifest.job)) == manifest.job);
  return 0;
}
