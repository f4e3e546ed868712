#include "process/continuity/variable_notes.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstring>
#include <new>

#include "base/variables.hpp"
#include "platform/arch.hpp"
#include "process/continuity/python_variables.hpp"
#include "process/threads/thread_state.hpp"

namespace process {
namespace {

using NoteKind = VariableNote::Kind;

// A hash set. A note is written whole before its slot points to it, and never changes.
template <std::size_t Slots, std::size_t Bytes>
class NoteTable {
 public:
  bool contains(const VariableNote& note) {
    return slot_for(note).load(std::memory_order_acquire) != nullptr;
  }

  // Returns false if there is no room.
  bool add(const VariableNote& note) {
    const VariableNote* kept = nullptr;
    while (!contains(note)) {
      if (kept == nullptr) kept = keep(note);
      if (kept == nullptr) return false;
      const VariableNote* empty = nullptr;
      slot_for(note).compare_exchange_strong(empty, kept, std::memory_order_release);
    }
    return true;
  }

  void append_to(std::vector<VariableNote>& notes) const {
    if (count_ == 0) return;  // its pages have never been touched
    for (const Slot& slot : slots_) {
      if (const VariableNote* note = slot.load(std::memory_order_acquire)) notes.push_back(*note);
    }
  }

 private:
  using Slot = std::atomic<const VariableNote*>;

  // The slot that has the note, or the empty one where it belongs. Reads differ by their caller too.
  Slot& slot_for(const VariableNote& note) {
    for (std::uint64_t index = base::hash_text(note.text);; ++index) {
      Slot& slot = slots_[index % Slots];
      const VariableNote* other = slot.load(std::memory_order_acquire);
      if (other == nullptr) return slot;
      if (other->kind == note.kind && (note.kind != NoteKind::Read || other->caller == note.caller) &&
          other->text == note.text) {
        return slot;
      }
    }
  }

  const VariableNote* keep(const VariableNote& note) {
    const std::size_t size = sizeof note + (note.text.size() + alignof(VariableNote) - 1) /
                                               alignof(VariableNote) * alignof(VariableNote);
    if (size > Bytes || count_.fetch_add(1, std::memory_order_relaxed) >= Slots / 2) return nullptr;
    const std::size_t start = used_.fetch_add(size, std::memory_order_relaxed);
    if (start + size > Bytes) return nullptr;
    char* const text = bytes_.data() + start + sizeof note;
    std::ranges::copy(note.text, text);
    return new (bytes_.data() + start) VariableNote{note.kind, note.caller, {text, note.text.size()}};
  }

  std::array<Slot, Slots> slots_{};
  std::atomic<std::size_t> count_{0};
  std::atomic<std::size_t> used_{0};
  alignas(VariableNote) std::array<char, Bytes> bytes_{};
};

// Apart, so that a program that starts commands without end crowds out nothing else.
struct NoteTables {
  NoteTable<8192, 256 << 10> variables;
  NoteTable<8192, 512 << 10> sources;
  NoteTable<2048, 128 << 10> child_words;
  std::atomic<bool> reads_were_lost{false};
  std::atomic<bool> changes_count{false};
};

// Global for the interposer of getenv().
constinit NoteTables note_tables;

// What belongs to a runtime's installation is not the program's own text.
bool is_own_source(std::string_view path) {
  constexpr std::array kEndings{".py",  ".pyc",  ".R",  ".r",  ".pl",  ".pm", ".class",
                                ".jar", ".java", ".rb", ".jl", ".tcl", ".sh"};
  constexpr std::array kInstalled{"/usr/lib/",    "/usr/lib64/", "/usr/share/",
                                  "/lib/python3", "/lib/perl",   "/lib/jvm/"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return path.ends_with(ending); }) &&
         std::ranges::none_of(kInstalled, [&](const char* part) { return path.find(part) != path.npos; });
}

}  // namespace

void note_variable_read(std::string_view name, const void* caller) noexcept {
  if (where == Where::InsideMpi || note_tables.variables.contains({NoteKind::Set, nullptr, name})) return;
  if (!note_tables.variables.add({NoteKind::Read, caller, name})) note_tables.reads_were_lost = true;
}

void note_variable_set(std::string_view name, const void* caller) noexcept {
  if (where != Where::InsideMpi && note_tables.changes_count)
    note_tables.variables.add({NoteKind::Set, caller, name});
}

void begin_noting_variables_set() { note_tables.changes_count = true; }

void note_possible_source(const char* path) noexcept {
  const std::string_view given = path;
  if (given.ends_with(".py") || given.ends_with(".pyc")) watch_python_lookups();
  if (!is_own_source(given)) return;
  std::array<char, PATH_MAX> whole{};
  // With its ending zero, whose place the slash takes.
  const long directory =
      given.starts_with('/') ? 0 : arch::system_call(SYS_getcwd, whole.data(), whole.size());
  const auto start = static_cast<std::size_t>(directory);
  if (directory < 0 || start + given.size() > whole.size()) return;
  if (start > 0) whole[start - 1] = '/';
  std::ranges::copy(given, whole.data() + start);
  note_tables.sources.add({NoteKind::Source, nullptr, {whole.data(), start + given.size()}});
}

void note_child_command(const char* command, const char* const* arguments) noexcept {
  if (where == Where::InsideMpi) return;
  if (command != nullptr) note_tables.child_words.add({NoteKind::ChildWord, nullptr, command});
  for (; arguments != nullptr && *arguments != nullptr; ++arguments)
    note_tables.child_words.add({NoteKind::ChildWord, nullptr, *arguments});
}

std::vector<VariableNote> variable_notes() {
  std::vector<VariableNote> notes;
  note_tables.variables.append_to(notes);
  note_tables.sources.append_to(notes);
  note_tables.child_words.append_to(notes);
  return notes;
}

bool variable_reads_were_lost() { return note_tables.reads_were_lost; }

}  // namespace process
