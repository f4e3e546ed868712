// All that a guest library holds. See abi.hpp.
#include "backend/translation/abi.hpp"
#include "base/export.hpp"

CKPT_EXPORT void ckpt_guest_list_constants(translation::VisitConstant* visit, void* context) {
  for (const translation::Constant& constant : translation::own_constants()) {
    if (!translation::is_absent(constant)) visit(context, constant.name, constant.value);
  }
}
