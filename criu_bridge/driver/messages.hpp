// Packing and unpacking the messages of images.proto.
#pragma once

#include <memory_resource>
#include <string>
#include <string_view>

#include "base/error.hpp"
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

}  // namespace criu_bridge
