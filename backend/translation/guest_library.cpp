// All that libckptpmpi-guest.so holds. See abi.hpp.
#include "backend/translation/abi.hpp"
#include "base/export.hpp"

CKPT_EXPORT void ckpt_guest_list_constants(translation::VisitConstant* visit, void* context) {
  for (const translation::Constant& constant : translation::own_constants()) {
    visit(context, constant.name, constant.value);
  }
}
