/* The job changes its files in every way after a checkpoint, is killed, and does it all again.
 * test-ranks: 3 */
#include <stdlib.h>
#include <sys/mman.h>
#include <wchar.h>

#include "files.h"

static void add_one(int fd, off_t offset) {
  char digit = 0;
  CHECK_EQ(pread(fd, &digit, 1, offset), 1);
  ++digit;
  CHECK_EQ(pwrite(fd, &digit, 1, offset), 1);
}

static void change_closed_files(void) {
  put_file("appended", "a", "+");
  CHECK_FILE("rewritten", "old");
  put_file("rewritten", "w", "new and longer");
  CHECK_FILE("truncated", "old");
  CHECK_EQ(truncate("truncated", 1), 0);
  put_file("created", "wx", "new");
  CHECK_FILE("replaced", "old");
  CHECK_EQ(rename("renamed", "replaced"), 0);
  put_file("replaced", "a", "+");
  CHECK_FILE("gone/deleted", "old");
  CHECK(remove("gone/deleted") == 0 && rmdir("gone") == 0);
  CHECK(mkdir("made", 0755) == 0 && symlink("../created", "made/link") == 0);
  const int mapped = open("mapped later", O_RDWR);
  char* bytes = mmap(NULL, 3, PROT_READ | PROT_WRITE, MAP_SHARED, mapped, 0);
  ++bytes[0];
  CHECK(munmap(bytes, 3) == 0 && close(mapped) == 0);
}

int main(void) {
  test_init();
  if (world_rank == 0) put_file("shared", "w", "0");
  MPI_Barrier(MPI_COMM_WORLD);
  const int shared = open("shared", O_RDWR);
  const int shared_log = open("shared log", O_WRONLY | O_CREAT | O_APPEND, 0644);
  enter_own_directory();
  CHECK_EQ(mkdir("gone", 0755), 0);
  const char* names[] = {"appended", "rewritten", "truncated",    "renamed",      "replaced",
                         "in place", "stream",    "gone/deleted", "mapped later", "removed while open"};
  for (int i = 0; i < LENGTH(names); ++i) put_file(names[i], "w", "old");
  const int held = open("held", O_WRONLY | O_CREAT | O_APPEND, 0644);
  const int in_place = open("in place", O_RDWR);
  const int removed = open("removed while open", O_RDWR);
  FILE* stream = fopen("stream", "r+");
  FILE* wide = fopen("wide", "a");
  put_text(held, "old");
  fputws(L"buffered", wide);

  test_save();
  put_text(dup(held), "+");
  add_one(in_place, 1);
  CHECK_EQ(unlink("removed while open"), 0);
  add_one(removed, 0);
  const int first = fgetc(stream);
  rewind(stream);
  CHECK(fputc(first + 1, stream) != EOF && fflush(stream) == 0 && fflush(wide) == 0);
  change_closed_files();
  /* NFS loses what several hosts write into one file without locks. */
  const bool shares = getenv("TEST_ON_NFS") == NULL;
  /* Last rank first, so that undoing in the order of ranks would be wrong. */
  for (int turn = world_size - 1; turn >= 0; --turn) {
    if (shares && turn == world_rank) add_one(shared, 0);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  if (shares) put_text(shared_log, "+");
  MPI_Barrier(MPI_COMM_WORLD);
  test_crash();

  CHECK_FILE("held", "old+");
  CHECK_FILE("in place", "omd");
  CHECK(reads_text(removed, "pld", true));
  CHECK_FILE("stream", "pld");
  CHECK_FILE("wide", "buffered");
  CHECK_FILE("appended", "old+");
  CHECK_FILE("rewritten", "new and longer");
  CHECK_FILE("replaced", "old+");
  CHECK_FILE("made/link", "new");
  CHECK_FILE("mapped later", "pld");
  if (shares) CHECK_FILE("../shared", "3");
  if (shares) CHECK_FILE("../shared log", "+++");
  return test_finalize();
}
