/* Private mappings that have no file left keep their contents: one that reaches beyond the end of a deleted
 * file, a protected one, and huge pages, if the host has any, of which one is untouched
 * and the pool is empty.
 * test-ranks: 1
 * test-modes: restart */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mpitest.h"

enum { kPage = 4096, kHugePage = 2 << 20, kMostHugePages = 16 };

static char* map_deleted_file(size_t size, int protection) {
  char page[kPage];
  test_fill(page, kPage, 1);
  const int fd = open("deleted", O_RDWR | O_CREAT | O_EXCL, 0600);
  CHECK_EQ(write(fd, page, kPage), kPage);
  char* const start = mmap(NULL, size, protection, MAP_PRIVATE, fd, 0);
  CHECK(start != MAP_FAILED);
  CHECK_EQ(close(fd) | unlink("deleted"), 0);
  return start;
}

/* As many as there are. Returns how many bytes. */
static size_t map_huge_pages(char** start) {
  for (size_t size = (size_t)kMostHugePages * kHugePage; size > kHugePage; size -= kHugePage) {
    *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
    if (*start != MAP_FAILED) return size;
  }
  return 0;
}

int main(void) {
  test_init();
  const char* const too_long = map_deleted_file(8 * kPage, PROT_READ);
  char* const protected = map_deleted_file(kPage, PROT_NONE);
  char* huge = NULL;
  const size_t huge_size = map_huge_pages(&huge);
  /* The first page stays untouched. */
  if (huge_size > 0) test_fill(huge + kHugePage, huge_size - kHugePage, 2);

  test_save();
  CHECK(test_holds(too_long, kPage, 1));
  CHECK_EQ(mprotect(protected, kPage, PROT_READ), 0);
  CHECK(test_holds(protected, kPage, 1));
  if (huge_size > 0) {
    CHECK_EQ(huge[0], 0);
    CHECK(test_holds(huge + kHugePage, huge_size - kHugePage, 2));
    test_fill(huge, huge_size, 3);
  }
  test_crash();
  return test_finalize();
}
