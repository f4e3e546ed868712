// The input is an environment, one variable a line.
#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "target.hpp"

std::vector<std::string> fuzz::seeds() {
  return {"CKPT_DIR=run/%j-%a/\nSLURM_JOB_ID=7\nSLURM_ARRAY_TASK_ID=2\nCKPT_SIGNAL=usr1, SIGUSR2,15",
          "CKPT_INTERVAL=1h30m\nCKPT_WALLTIME=1-12:00:00\nCKPT_TIMEOUT=0.5s\nCKPT_KEEP=3",
          "CKPT_PATH_MAP=/old=/new,/a b=/c\nCKPT_INTERVALL=5\nCKPT_LOG=Debug\nCKPT_CRIU=/bin/criu",
          "CKPT_RESTART=never\nCKPT_IF_FINISHED=skip\nCKPT_PROTOCOL=two-phase\nCKPT_COMPRESS=zstd\nCKPT_ON_"
          "SIGNAL=stop"};
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string text(reinterpret_cast<const char*>(data), size);
  std::replace(text.begin(), text.end(), '\n', '\0');
  std::vector<const char*> environment;
  for (std::size_t at = 0; at < size; at += std::string_view(&text[at]).size() + 1)
    environment.push_back(&text[at]);
  environment.push_back(nullptr);
  try {
    const base::Settings settings = base::read_settings(environment.data());
    fuzz::require(settings.dir.empty() || settings.dir.front() == '/');
    fuzz::require(settings.keep > 0);
    for (const base::Seconds span : {settings.timeout, settings.interval.value_or(settings.timeout),
                                     settings.walltime.value_or(settings.timeout)}) {
      fuzz::require(std::isfinite(span.count()) && span.count() > 0);
    }
    base::map_path(settings.path_map, "/old/file");
  } catch (const base::Error& error) {
    fuzz::require(std::string_view(error.what()).find("CKPT_") != std::string_view::npos);
  }
  return 0;
}
