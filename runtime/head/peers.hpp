// The links between the heads of a job, which have no MPI: TCP along the control tree. Each head leaves its
// address in a file for those below it.
#pragma once

#include <map>
#include <string>

#include "base/scoped_fd.hpp"
#include "base/settings.hpp"
#include "binding/layer.hpp"

namespace runtime {

class HeadPeers final : public binding::Peers, private binding::Messenger {
 public:
  HeadPeers(int rank, int ranks) : rank_(rank), ranks_(ranks) {}

  // Collective. Returns false if another head has gone or, if it `may_be_left` by one, has said that it will
  // not come. Throws base::Error.
  bool link(const base::Settings& settings, bool may_be_left = false);
  // In the place of link(). Throws nothing.
  void stay_away(const std::string& dir) const noexcept;
  void unlink() { links_.clear(); }
  // In a restored process, where the descriptors are gone.
  void forget_after_restart();

  binding::Messenger& messenger() override { return *this; }
  seqnum::Gate& gate() override { return gate_; }
  int ranks_on_host() override { return ranks_on_host_; }
  void make_progress() override;
  void abandon_drain() noexcept override {}
  std::string refusal() override { return {}; }

 private:
  int barrier() override;
  int highest(int value, int& result) override;
  int broadcast(void* data, int size) override;
  int gather(int value, int* all) override;
  int gather(std::span<const char> bytes, char* all, const int* sizes, const int* starts) override;
  int send(const void* data, int size, int to) override;
  int receive(void* data, int size, int from) override;

  bool connect(const base::Settings& settings, bool may_be_left);
  // At the root, `text` becomes those of all ranks, one after the other.
  int collect(std::string& text);

  int rank_;
  int ranks_;
  int ranks_on_host_ = 1;
  std::map<int, base::ScopedFd> links_;
  seqnum::Gate gate_{true};
};

// Where the heads of the job in `dir` leave their notes.
std::string heads_dir(const std::string& dir);

}  // namespace runtime
