#include "criu_bridge/driver/pages.hpp"

#include <sys/mman.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstring>

#include <utility>
#include "criu_bridge/driver/messages.hpp"
#include "platform/arch.hpp"

namespace criu_bridge {
namespace {

using arch::kPageSize;

constexpr const char* kBulkImage = "ckptpmpi-bulk.img";
// Left to CRIU around the two pointers, and at the start of a mapping: the data of a library whose file was
// deleted is anonymous, and may have merged with what follows it.
constexpr std::uint64_t kMargin = std::uint64_t{1} << 20;
constexpr double kDense = 0.97;

using Span = base::Range;

std::uint64_t size_of(const Criu__PageRun& run) {
  return (run.has_many_pages != 0 ? run.many_pages : run.pages) * kPageSize;
}

bool is_bulk(const Criu__Mapping& mapping) {
  constexpr std::uint32_t kTelling = MAP_PRIVATE | MAP_SHARED | MAP_ANONYMOUS | MAP_GROWSDOWN | MAP_HUGETLB;
  return (mapping.flags & kTelling) == (MAP_PRIVATE | MAP_ANONYMOUS) &&
         (mapping.protection & PROT_WRITE) != 0 && mapping.end - mapping.start >= kSmallestBulk;
}

// `in_use` is sorted.
void advise_if_dense(Criu__Mapping& mapping, const std::vector<Span>& in_use) {
  std::uint64_t used = 0;
  auto span =
      std::ranges::partition_point(in_use, [&](const Span& each) { return each.end <= mapping.start; });
  for (; span != in_use.end() && span->start < mapping.end; ++span)
    used += std::min(mapping.end, span->end) - std::max(mapping.start, span->start);
  const bool is_dense =
      static_cast<double>(used) >= kDense * static_cast<double>(mapping.end - mapping.start);
  if (!is_dense || (mapping.advice & 1U << MADV_NOHUGEPAGE) != 0) return;
  mapping.has_advice = 1;
  mapping.advice |= 1U << MADV_HUGEPAGE;
}

bool has_huge_pages() { return ::madvise(nullptr, 0, MADV_HUGEPAGE) == 0; }

std::array<std::uint64_t, 2> pointers_in_use(Images& images) {
  std::array<std::uint64_t, 2> pages{};
  edit<Criu__Core>(images, "core-", criu__core__descriptor, [&](const Criu__Core& core) {
    if (core.machine == nullptr) base::fail("the image was not made on {}", arch::kName);
    pages = {core.machine->registers->stack_pointer & -kPageSize,
             core.machine->registers->thread_pointer & -kPageSize};
  });
  return pages;
}

// The addresses to write directly, in order.
std::vector<Span> choose_spans(Images& images, const std::vector<Span>& in_use) {
  const std::array<std::uint64_t, 2> pointers = pointers_in_use(images);
  std::vector<Span> spans;
  edit<Criu__Memory>(images, "mm-", criu__memory__descriptor, [&](const Criu__Memory& memory) {
    for (Criu__Mapping* mapping : std::span(memory.mappings, memory.n_mappings)) {
      if (!is_bulk(*mapping)) continue;
      if (has_huge_pages()) advise_if_dense(*mapping, in_use);
      std::ranges::copy(insides_of({mapping->start, mapping->end}, pointers), std::back_inserter(spans));
    }
  });
  return spans;
}

void add_range(std::vector<PageRange>& ranges, const PageRange& next) {
  if (!ranges.empty() && ranges.back().offset + ranges.back().size == next.offset &&
      ranges.back().address + ranges.back().size == next.address) {
    ranges.back().size += next.size;
  } else {
    ranges.push_back(next);
  }
}

std::string describe_part(Criu__PageRun run, const PageRange& part) {
  run.address = part.address;
  run.many_pages = part.size / kPageSize;
  run.pages = static_cast<std::uint32_t>(run.many_pages);
  return frame(pack(run.base));
}

}  // namespace

std::vector<base::Range> insides_of(base::Range mapping, std::array<std::uint64_t, 2> pointers) {
  std::ranges::sort(pointers);
  std::vector<base::Range> insides;
  std::uint64_t start = mapping.start + kMargin;
  for (const std::uint64_t pointer : pointers) {
    const std::uint64_t end = std::min(mapping.end, arch::page_down(pointer) - kMargin);
    if (start < end) insides.push_back({start, end});
    start = std::max(start, arch::page_down(pointer) + kMargin);
  }
  if (start < mapping.end) insides.push_back({start, mapping.end});
  return insides;
}

bool is_all_zeros(std::span<const std::byte> bytes) {
  return bytes.front() == std::byte{0} && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

void list_bulk(Images& images, std::span<const base::Range> ranges) {
  if (!ranges.empty())
    images[kBulkImage].assign(reinterpret_cast<const char*>(ranges.data()), ranges.size_bytes());
}

PagePlan all_through_criu(Images& images, std::uint64_t total_size) {
  PagePlan plan;
  std::uint64_t offset = 0;
  if (const auto list = images.extract(kBulkImage)) {
    std::vector<Span> bulk(list.mapped().size() / sizeof(Span));
    list.mapped().copy(reinterpret_cast<char*>(bulk.data()), bulk.size() * sizeof(Span));
    for (const Span& span : bulk) {
      if (span.end <= span.start || span.size() > total_size - offset)
        base::fail("the image lists more pages than it has");
      plan.direct.push_back({offset, span.size(), span.start});
      offset += span.size();
    }
  }
  plan.through_criu = {{offset, total_size - offset, 0}};
  return plan;
}

PagePlan divide_pages(Images& images, std::uint64_t total_size) {
  PagePlan plan = all_through_criu(images, total_size);
  const PageRange dumped = plan.through_criu.front();
  std::string& image = image_named(images, "pagemap-");
  const std::vector<std::string_view> messages = messages_in(image);
  Arena arena;
  std::vector<Criu__PageRun*> runs;
  std::uint64_t listed = 0;
  for (std::size_t i = 1; i < messages.size(); ++i) {  // the first names the pages' image
    runs.push_back(&arena.unpack<Criu__PageRun>(criu__page_run__descriptor, messages[i]));
    listed += size_of(*runs.back());
  }
  // A CRIU that lays pages out in some other way gets them all.
  if (runs.empty() || listed != dumped.size || !std::ranges::is_sorted(runs, {}, &Criu__PageRun::address))
    return plan;

  std::vector<Span> in_use;
  for (const PageRange& range : plan.direct) in_use.push_back({range.address, range.address + range.size});
  for (const Criu__PageRun* run : runs) in_use.push_back({run->address, run->address + size_of(*run)});
  std::ranges::sort(in_use, {}, &Span::start);
  const std::vector<Span> spans = choose_spans(images, in_use);
  std::string left = image.substr(0, kImageHeaderSize) + frame(messages.front());
  const std::vector<PageRange> bulk = std::exchange(plan, {}).direct;
  auto span = spans.begin();
  std::uint64_t offset = dumped.offset;
  for (const Criu__PageRun* run : runs) {
    for (std::uint64_t address = run->address, end = address + size_of(*run); address < end;) {
      while (span != spans.end() && span->end <= address) ++span;
      const bool is_direct = span != spans.end() && span->start <= address;
      const std::uint64_t border = span == spans.end() ? end : is_direct ? span->end : span->start;
      const PageRange part{offset, std::min(border, end) - address, address};
      add_range(is_direct ? plan.direct : plan.through_criu, part);
      if (!is_direct) left += describe_part(*run, part);
      address += part.size;
      offset += part.size;
    }
  }
  image = std::move(left);
  // Last, so that it counts should the snapshot have touched a page again that it had freed.
  plan.direct.insert(plan.direct.end(), bulk.begin(), bulk.end());
  return plan;
}

void write_directly(pid_t sleeper, const std::vector<PageRange>& ranges, const PageSource& source) {
  for (const PageRange& range : ranges) {
    std::uint64_t address = range.address;
    source.read(range.offset, range.size, [&](std::span<const std::byte> piece) {
      if (piece.empty() || is_all_zeros(piece)) {  // as the fresh mapping is
        address += piece.size();
        return;
      }
      while (!piece.empty()) {
        const iovec from{const_cast<std::byte*>(piece.data()), piece.size()};
        const iovec to{reinterpret_cast<void*>(address), piece.size()};
        const ssize_t written = ::process_vm_writev(sleeper, &from, 1, &to, 1, 0);
        if (written <= 0) base::fail_errno("cannot fill the memory of the restored process");
        address += static_cast<std::uint64_t>(written);
        piece = piece.subspan(static_cast<std::size_t>(written));
      }
    });
  }
}

}  // namespace criu_bridge
