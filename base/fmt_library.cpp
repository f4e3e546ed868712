// Compiles fmt's out-of-line half once, so that every other file needs only <fmt/core.h>.
#include <fmt/format-inl.h>

#if FMT_VERSION >= 120000
template auto fmt::locale_ref::get<std::locale>() const -> std::locale;
#elif FMT_VERSION >= 90000
template fmt::detail::locale_ref::locale_ref(const std::locale&);
template auto fmt::detail::locale_ref::get<std::locale>() const -> std::locale;
#endif

#if FMT_VERSION >= 90000
namespace fmt::detail {
template auto dragonbox::to_decimal(float) noexcept -> dragonbox::decimal_fp<float>;
template auto dragonbox::to_decimal(double) noexcept -> dragonbox::decimal_fp<double>;
template auto thousands_sep_impl(locale_ref) -> thousands_sep_result<char>;
template char decimal_point_impl(locale_ref);
}  // namespace fmt::detail
#endif
