#include "files/mappings/contents.hpp"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/error.hpp"
#include "base/scope_exit.hpp"
#include "files/paths/local_places.hpp"
#include "files/state.hpp"
#include "platform/arch.hpp"
#include "platform/processes.hpp"
#include "store/disk.hpp"
#include "store/file_use.hpp"

namespace files {
namespace {

using arch::kPageSize;
using Spans = std::vector<store::Span>;

constexpr std::size_t kLargestPiece = 1 << 20;
constexpr std::size_t kPagesAtOnce = 1 << 18;
constexpr base::Seconds kTimeToSwapIn{5};
constexpr base::Seconds kLookAtSwapEvery{0.01};

// Reads a file, or a mapping of it through /proc/self/mem, which works whatever the protection.
struct ByteSource {
  int fd;
  std::uint64_t base = 0;  // where the file's offset 0 is found
  bool may_end = false;    // the file may end before the spans do
  std::uint64_t end = 0;   // how far it has been read

  // Calls `visit` with the offset and the bytes of each run of pages that are not all zeros.
  template <class Visit>
  void each_piece(const Spans& spans, const std::string& what, Visit visit) {
    std::string room;
    for (const store::Span& span : spans) {
      for (std::uint64_t at = span.offset; at < span.offset + span.size; at = end) {
        room.resize(std::min<std::uint64_t>(kLargestPiece, span.offset + span.size - at));
        const ssize_t got = ::pread(fd, room.data(), room.size(), static_cast<off_t>(base + at));
        if (got <= 0 && may_end) return;
        if (got <= 0)
          base::fail("cannot read {}: {}", what, got < 0 ? base::errno_text(errno) : "it has shrunk");
        end = at + static_cast<std::uint64_t>(got);
        each_run(at, {room.data(), static_cast<std::size_t>(got)}, visit);
      }
    }
  }

  template <class Visit>
  static void each_run(std::uint64_t offset, std::string_view bytes, Visit& visit) {
    static constexpr std::array<char, kPageSize> kZeros{};
    std::size_t start = 0;
    for (std::size_t at = 0; at < bytes.size(); at += kPageSize) {
      const std::string_view page = bytes.substr(at, kPageSize);
      if (std::memcmp(page.data(), kZeros.data(), page.size()) != 0) continue;
      if (start < at) visit(offset + start, bytes.substr(start, at - start));
      start = at + kPageSize;
    }
    if (start < bytes.size()) visit(offset + start, bytes.substr(start));
  }
};

std::vector<Piece> copy_spans(const State& state, Saved& saved, ByteSource& source, const Spans& spans,
                              const std::string& what) {
  const std::uint64_t limit = state.settings.files_limit;
  std::uint64_t most = saved.bytes_copied;
  for (const store::Span& span : spans) most += span.size;
  // Counting first keeps a refusal from taking all that memory.
  if (most > limit) {
    source.each_piece(spans, what,
                      [&, total = saved.bytes_copied](std::uint64_t, std::string_view bytes) mutable {
                        total += bytes.size();
                        if (total <= limit) return;
                        base::fail(
                            "{} must be copied into the checkpoint, and does not fit into CKPT_FILES_LIMIT "
                            "({} bytes a rank). "
                            "Raise that to {}",
                            what, limit, most);
                      });
  }
  std::vector<Piece> pieces;
  source.each_piece(spans, what, [&](std::uint64_t offset, std::string_view bytes) {
    pieces.push_back({offset, std::string(bytes)});
    saved.bytes_copied += bytes.size();
  });
  return pieces;
}

Contents copy_area(const State& state, Saved& saved, const Area& area, const Spans& spans, bool may_end,
                   const std::string& what) {
  const base::ScopedFd memory(::open("/proc/self/mem", O_RDONLY | O_CLOEXEC));
  if (!memory) base::fail_errno("cannot read a shared mapping through /proc/self/mem");
  ByteSource source{memory.get(), area.range.start - area.offset, may_end};
  std::vector<Piece> pieces = copy_spans(state, saved, source, spans, what);
  return {source.end, std::move(pieces)};
}

Spans data_spans_of(int fd, store::Span whole) {
  const off_t before = ::lseek(fd, 0, SEEK_CUR);
  const base::ScopeExit put_back([&] { ::lseek(fd, before, SEEK_SET); });
  return store::data_spans(fd, whole);
}

// Closing a descriptor of our own would drop the process's fcntl locks on the file. If it has no other, it
// holds none.
Spans data_spans_at(const std::string& path, const base::Status& status, store::Span whole) {
  for (const int fd : platform::open_descriptors()) {
    const std::optional<base::Status> open = base::status_of(fd);
    if (open && base::id_of(*open) == base::id_of(status) && (::fcntl(fd, F_GETFL) & O_PATH) == 0) {
      return data_spans_of(fd, whole);
    }
  }
  const base::ScopedFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file ? store::data_spans(file.get(), whole) : Spans{whole};
}

// Only there is a page that is neither resident nor in swap sure to be a hole.
bool is_on_tmpfs(const Area& area) {
  const auto has_area = [&](const std::optional<base::Status>& status) {
    return status && status->st_dev == area.file.device;
  };
  if (has_area(base::status_of(base::ScopedFd(::memfd_create("", MFD_CLOEXEC)).get()))) return true;
  const std::string directory = base::parent_of(area.path);
  return has_area(base::status_of(directory)) && is_in_memory(directory);
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): the address comes from /proc/self/maps
void* as_pointer(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

void add_resident(const Area& area, Spans& spans, const std::string& what) {
  std::vector<unsigned char> resident;
  for (std::size_t done = 0; done < area.range.size(); done += resident.size() * kPageSize) {
    resident.resize(std::min(kPagesAtOnce, (area.range.size() - done) / kPageSize));
    if (::mincore(as_pointer(area.range.start + done), resident.size() * kPageSize, resident.data()) != 0) {
      base::fail_errno("cannot tell which pages {} has", what);
    }
    for (std::size_t page = 0; page < resident.size(); ++page) {
      if ((resident[page] & 1) == 0) continue;
      const std::uint64_t offset = area.offset + done + page * kPageSize;
      if (spans.empty() || spans.back().offset + spans.back().size != offset) spans.push_back({offset, 0});
      spans.back().size += kPageSize;
    }
  }
}

// Joins those that overlap, or lie at most `gap` bytes apart.
Spans joined(Spans spans, std::uint64_t gap = 0) {
  std::ranges::sort(spans, {}, &store::Span::offset);
  Spans result;
  for (const store::Span& span : spans) {
    if (result.empty() || span.offset > result.back().offset + result.back().size + gap)
      result.push_back(span);
    result.back().size = std::max(result.back().size, span.offset + span.size - result.back().offset);
  }
  return result;
}

bool has_swapped_pages(const Area& area) {
  const std::string listing = platform::read_kernel_file("/proc/self/smaps");
  bool is_inside = false;
  for (std::string_view rest = listing; !rest.empty();) {
    const std::string_view line = platform::take_line(rest);
    if (const auto mapping = platform::parse_mapping(line))
      is_inside = mapping->range.contains(area.range.start);
    if (is_inside && line.starts_with("Swap:")) return platform::number_after(line, "Swap:") != 0;
  }
  return true;
}

// To mincore a page in swap looks like a hole. MADV_WILLNEED fetches such pages and leaves the holes alone,
// and they count as swapped until they have been read. If some will not stay, all must be read.
Spans existing_pages(const Area& area, const std::string& what) {
  const base::Deadline deadline = base::deadline_in(kTimeToSwapIn);
  Spans spans;
  add_resident(area, spans, what);
  if (struct sysinfo host{}; ::sysinfo(&host) == 0 && host.totalswap == 0) return spans;
  while (has_swapped_pages(area)) {
    if (base::Clock::now() > deadline) return {{area.offset, area.range.size()}};
    ::madvise(as_pointer(area.range.start), area.range.size(), MADV_WILLNEED);
    std::this_thread::sleep_for(kLookAtSwapEvery);
    add_resident(area, spans, what);
    spans = joined(std::move(spans));
    const base::ScopedFd memory(::open("/proc/self/mem", O_RDONLY | O_CLOEXEC));
    ByteSource{memory.get(), area.range.start - area.offset}.each_piece(spans, what, [](auto, auto) {});
  }
  add_resident(area, spans, what);  // another rank may have fetched some meanwhile
  return joined(std::move(spans));
}

void write_bytes(int fd, std::uint64_t offset, std::string_view bytes, const std::string& path) {
  if (::lseek(fd, static_cast<off_t>(offset), SEEK_SET) < 0) base::fail_errno("cannot write to {}", path);
  store::write_to(fd, std::as_bytes(std::span(bytes)), path);
}

// Another rank may know more of the file than this one, so it must never shrink.
void lengthen(int fd, std::uint64_t size, const std::string& path) {
  const std::optional<base::Status> status = base::status_of(fd);
  if (!status || base::size_of(*status) >= size) return;
  if (const int error = ::posix_fallocate(fd, static_cast<off_t>(size - 1), 1); error != 0) {
    base::fail("cannot write to {}: {}", path, base::errno_text(error));
  }
}

// Where the file holds something, and held zeros at the cut.
Spans filled_since(int fd, const std::string& path, std::uint64_t offset, const Contents& contents) {
  Spans filled;
  const auto look_up_to = [&](std::uint64_t end) {
    if (end <= offset) return;
    ByteSource{fd}.each_piece(store::data_spans(fd, {offset, end - offset}), path,
                              [&](std::uint64_t at, std::string_view bytes) {
                                filled.push_back({at, bytes.size()});
                              });
  };
  for (const Piece& piece : contents.pieces) {
    look_up_to(piece.offset);
    offset = piece.offset + piece.bytes.size();
  }
  look_up_to(contents.end);
  return filled;
}

}  // namespace

Contents copy_open_file(const State& state, Saved& saved, int fd, const base::Status& status,
                        const std::string& what) {
  const int flags = ::fcntl(fd, F_GETFL);
  base::ScopedFd reader;
  if ((flags & O_ACCMODE) == O_WRONLY || (flags & (O_PATH | O_DIRECT)) != 0) {
    reader.reset(::open(base::proc_path(fd).c_str(), O_RDONLY | O_CLOEXEC));
    if (!reader) base::fail_errno("cannot read {}", what);
  }
  ByteSource source{reader ? reader.get() : fd};
  return {base::size_of(status),
          copy_spans(state, saved, source, data_spans_of(source.fd, {0, base::size_of(status)}), what)};
}

Contents copy_named(const State& state, Saved& saved, const Area& area, const base::Status& status) {
  const std::uint64_t end = std::min(base::size_of(status), area.offset + area.range.size());
  if (end <= area.offset) return {};
  const Spans spans = data_spans_at(area.path, status, {area.offset, end - area.offset});
  return {end, copy_area(state, saved, area, spans, false, "the mapped file " + area.path).pieces};
}

Contents copy_unnamed(const State& state, Saved& saved, const Area& area, const std::string& what) {
  if (!is_on_tmpfs(area))
    return copy_area(state, saved, area, {{area.offset, area.range.size()}}, true, what);
  return {area.offset + area.range.size(),
          copy_area(state, saved, area, existing_pages(area, what), false, what).pieces};
}

void fill_memory(void* start, std::span<const Piece> pieces) {
  for (const Piece& piece : pieces) std::ranges::copy(piece.bytes, static_cast<char*>(start) + piece.offset);
}

void fill_file(int fd, const Contents& contents, const std::string& path) {
  for (const Piece& piece : contents.pieces) write_bytes(fd, piece.offset, piece.bytes, path);
  lengthen(fd, contents.end, path);
}

// Ranks that map the same file all write the same bytes, before any of them runs on.
void write_back(int fd, const std::string& path, std::uint64_t offset, const Contents& contents,
                journal::SetAside& aside) {
  lengthen(fd, contents.end, path);
  const Spans filled = filled_since(fd, path, offset, contents);
  Spans overwritten = filled;
  std::vector<const Piece*> changed;
  std::string now;
  for (const Piece& piece : contents.pieces) {
    now.resize(piece.bytes.size());
    if (store::read_at(fd, std::as_writable_bytes(std::span(now)), piece.offset) && now == piece.bytes)
      continue;
    changed.push_back(&piece);
    overwritten.push_back({piece.offset, piece.bytes.size()});
  }
  for (const store::Span& span : joined(overwritten, kLargestPiece)) {
    aside.keep_overwritten(path, span.offset, span.size);
  }
  for (const store::Span& span : filled) write_bytes(fd, span.offset, std::string(span.size, '\0'), path);
  for (const Piece* piece : changed) write_bytes(fd, piece->offset, piece->bytes, path);
}

}  // namespace files
