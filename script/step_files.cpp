#include "script/step_files.hpp"

#include <algorithm>

#include "criu_bridge/fields.hpp"
#include "job/place.hpp"
#include "job/steps.hpp"
#include "store/disk.hpp"

namespace script {
namespace {

// Each is looked at in every checkpoint.
constexpr std::size_t kMostOfAStep = 128;
constexpr std::size_t kMostOfAll = 1024;

std::string list_file(const std::string& dir) { return job::Place(dir).file("step-files"); }

std::vector<StepFile> load_list(const std::string& dir, const std::vector<base::PathMapping>& map) {
  const std::string text = store::read_whole(list_file(dir), criu_bridge::kLargestMessage).value_or("");
  std::vector<StepFile> files;
  std::string_view rest = text;
  while (const std::optional<std::string_view> frame = criu_bridge::take_frame(rest)) {
    const criu_bridge::Fields fields{std::string(*frame)};
    files.push_back({fields.number("step"),
                     fields.number("output") != 0,
                     {base::map_path(map, fields.text("path")), fields.number("size"),
                      fields.number("modified"), fields.number("sum")}});
  }
  return files;
}

void store_list(const std::string& dir, const std::vector<StepFile>& files) {
  std::string text;
  for (const StepFile& file : files) {
    criu_bridge::Fields fields;
    fields.add("step", file.step).add("output", file.is_output ? 1 : 0).add("path", file.was.path);
    fields.add("size", file.was.size).add("modified", file.was.modified_ns).add("sum", file.was.checksum);
    text += criu_bridge::frame(fields.bytes());
  }
  store::replace_file(list_file(dir), text);
}

bool is_changed(const StepFile& file) {
  const std::optional<store::Input> now = store::stamp(file.was.path);
  return file.is_output ? !now || now->size < file.was.size : now && store::has_changed(file.was);
}

}  // namespace

void add_step_files(const std::string& dir, const std::vector<std::string>& inputs,
                    const std::vector<std::string>& outputs) {
  const job::StepId step = job::newest_step(dir);
  std::vector<StepFile> files = load_list(dir, {});
  std::erase_if(files, [&](const StepFile& file) { return file.step == step || is_changed(file); });
  for (const bool is_output : {false, true}) {
    const std::size_t most = std::min(files.size() + kMostOfAStep, kMostOfAll);
    for (const std::string& path : is_output ? outputs : inputs) {
      if (files.size() >= most) break;
      if (auto was = is_output ? store::stamp(path) : store::stamp_with_sum(path)) {
        files.push_back({step, is_output, std::move(*was)});
      }
    }
  }
  store_list(dir, files);
}

void excuse_changed_step_files(const std::string& dir, const std::vector<base::PathMapping>& map) {
  std::vector<StepFile> files = load_list(dir, map);
  if (std::erase_if(files, is_changed) > 0 || (!map.empty() && !files.empty())) store_list(dir, files);
}

void forget_step_files(const std::string& dir) { store::remove_tree(list_file(dir)); }

std::vector<StepFile> changed_step_files(const std::string& dir, job::StepId step,
                                         const std::vector<base::PathMapping>& map) {
  std::vector<StepFile> files = load_list(dir, map);
  std::erase_if(files, [&](const StepFile& file) { return file.step != step || !is_changed(file); });
  return files;
}

}  // namespace script
