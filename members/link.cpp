#include "members/link.hpp"

#include "base/words.hpp"
#include "criu_bridge/local_socket.hpp"

namespace members {

using files::Holdings;
using files::Sharing;

// A message's value has room for so many bits.
std::string address_of_call(std::uint64_t call) { return fmt::format("@ckptpmpi-members-{:x}", call << 8); }

Fields message(std::string_view kind) {
  Fields fields;
  fields.add("is", kind);
  return fields;
}

bool Link::try_send(const Fields& fields) const noexcept {
  return criu_bridge::send_bytes(fd(), criu_bridge::frame(fields.bytes()));
}

void Link::send_text(std::string_view text) const {
  if (!criu_bridge::send_bytes(fd(), criu_bridge::frame(text))) throw LinkLost();
}

void Link::send_descriptor(int descriptor) const {
  if (!criu_bridge::send_descriptor(fd(), descriptor)) throw LinkLost();
}

std::string Link::receive_text() const {
  std::optional<std::string> text = criu_bridge::read_frame(fd());
  if (!text) throw LinkLost();
  return std::move(*text);
}

base::ScopedFd Link::receive_descriptor() const {
  base::ScopedFd descriptor = criu_bridge::receive_descriptor(fd());
  if (!descriptor)
    base::fail("a descriptor cannot be passed between the rank's processes. Check `ulimit -n`");
  return descriptor;
}

void add_holdings(Fields& fields, const Holdings& holdings) {
  for (const Holdings::Held& held : holdings.descriptors) {
    fields.add("held",
               fmt::format("{} {} {} {} {} {:d} {}", held.fd, static_cast<int>(held.kind), held.file.device,
                           held.file.inode, held.flags, held.can_lend, held.names.encode()));
  }
  for (const std::string& name : holdings.contents) fields.add("contents", name);
}

Holdings holdings_in(const Fields& fields) {
  Holdings holdings{{}, fields.all("contents")};
  for (const std::string& row : fields.all("held")) {
    const std::vector<std::string_view> words = base::split(row, " ");
    const auto at = [&](std::size_t column) { return base::to_number(words.at(column)); };
    holdings.descriptors.push_back({static_cast<int>(at(0)),
                                    static_cast<Holdings::Kind>(at(1)),
                                    {at(2), at(3)},
                                    static_cast<int>(at(4)),
                                    at(5) != 0,
                                    files::SocketNames::decode(words.at(6))});
  }
  return holdings;
}

void add_sharing(Fields& fields, const Sharing& sharing) {
  for (const auto& [fd, share] : sharing.descriptors)
    fields.add("share", fmt::format("{} {} {}", fd, static_cast<int>(share.fate), share.key));
  for (const std::string& name : sharing.copied_by_others) fields.add("copied", name);
}

Sharing sharing_in(const Fields& fields) {
  Sharing sharing{.has_members = true};
  for (const std::string& row : fields.all("share")) {
    const std::vector<std::string_view> words = base::split(row, " ");
    sharing.descriptors[static_cast<int>(base::to_number(words.at(0)))] = {
        static_cast<Sharing::Fate>(base::to_number(words.at(1))), base::to_number(words.at(2))};
  }
  for (std::string& name : fields.all("copied")) sharing.copied_by_others.insert(std::move(name));
  return sharing;
}

}  // namespace members
