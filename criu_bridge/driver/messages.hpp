// Packing and unpacking the messages of images.proto.
#pragma once

#include <memory_resource>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "criu_bridge/driver/images.hpp"
#include "criu_bridge/fields.hpp"
#include "images.pb-c.h"

namespace criu_bridge {

// Unpacked messages live as long as their arena. Nothing in them is freed singly, so a field can be pointed
// at any memory that outlives the packing.
class Arena {
 public:
  template <class Message>
  Message& unpack(const ProtobufCMessageDescriptor& type, std::string_view bytes) {
    ProtobufCAllocator allocator{
        [](void* pool, std::size_t size) { return static_cast<Pool*>(pool)->allocate(size + 1); },
        [](void*, void*) {}, &pool_};
    auto* message = protobuf_c_message_unpack(&type, &allocator, bytes.size(),
                                              reinterpret_cast<const std::uint8_t*>(bytes.data()));
    if (message == nullptr) base::fail("CRIU's message '{}' cannot be read", type.short_name);
    return *reinterpret_cast<Message*>(message);
  }

 private:
  using Pool = std::pmr::monotonic_buffer_resource;
  Pool pool_;
};

inline std::string pack(const ProtobufCMessage& message) {
  std::string bytes(protobuf_c_message_get_packed_size(&message), '\0');
  protobuf_c_message_pack(&message, reinterpret_cast<std::uint8_t*>(bytes.data()));
  return bytes;
}

inline constexpr std::size_t kImageHeaderSize = 8;  // two magic numbers; framed messages follow

// The image whose name starts with `prefix`.
inline std::string& image_named(Images& images, std::string_view prefix) {
  const auto image = images.lower_bound(prefix);
  if (image == images.end() || !image->first.starts_with(prefix) || image->second.size() < kImageHeaderSize) {
    base::fail("CRIU's image '{}' is missing", prefix);
  }
  return image->second;
}

inline std::vector<std::string_view> messages_in(std::string_view image) {
  std::vector<std::string_view> messages;
  for (image.remove_prefix(kImageHeaderSize); !image.empty();) {
    const std::optional<std::string_view> bytes = take_frame(image);
    if (!bytes) base::fail("one of CRIU's images is cut short");
    messages.push_back(*bytes);
  }
  return messages;
}

// Calls `change` on each message of an image.
template <class Message, class Change>
void edit(Images& images, std::string_view prefix, const ProtobufCMessageDescriptor& type,
          const Change& change) {
  std::string& image = image_named(images, prefix);
  std::string edited = image.substr(0, kImageHeaderSize);
  Arena arena;
  for (const std::string_view bytes : messages_in(image)) {
    auto& message = arena.unpack<Message>(type, bytes);
    change(message);
    edited += frame(pack(message.base));
  }
  image = std::move(edited);
}

}  // namespace criu_bridge
