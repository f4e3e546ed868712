#include "malleable/description.hpp"

#include "store/codec.hpp"

namespace malleable {
namespace {

template <class Codec, class Arrays>
void transcribe(Codec& codec, Arrays& arrays) {
  codec.list(arrays, [&](auto& array) {
    auto& distribution = array.distribution;
    codec.array(array.name);
    codec.fields(array.signature, distribution.count, distribution.element_size, distribution.layout,
                 distribution.ranks);
    codec.array(distribution.starts);
  });
}

}  // namespace

std::string encode(const std::vector<Description>& arrays) {
  store::Encoder encoder;
  transcribe(encoder, arrays);
  return std::move(encoder.bytes);
}

std::vector<Description> decode_descriptions(std::string_view bytes, int ranks) {
  store::require(bytes.size() <= kLargestDescription, "the description of the arrays is too long");
  store::Decoder decoder(bytes);
  std::vector<Description> arrays;
  transcribe(decoder, arrays);
  for (const Description& array : arrays) {
    store::require(array.distribution.is_valid() && array.distribution.ranks == ranks,
                   "an array has an impossible layout");
  }
  return arrays;
}

}  // namespace malleable
