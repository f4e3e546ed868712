/* Hooks run in their order and may close what a checkpoint would refuse; excluded memory comes back as zeros.
 * test-ranks: 2 */
#include <ckptpmpi/ckptpmpi.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mpitest.h"

enum { kPage = 4096, kPages = 8 };

static char trace[16];
static int listener = -1;

static void note(void* letter) {
  CHECK_EQ(ckpt_section_begin(), CKPT_ERR_STATE);
  CHECK_EQ(ckpt_checkpoint(), CKPT_ERR_STATE);
  strncat(trace, letter, 1);
}

static void open_socket(void* unused) {
  (void)unused;
  const struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK_EQ(bind(listener, (const struct sockaddr*)&loopback, sizeof loopback), 0);
  CHECK_EQ(listen(listener, 1), 0);
}

static void close_socket(void* unused) {
  (void)unused;
  CHECK_EQ(close(listener), 0);
}

static void add_hooks(void) {
  static char letters[] = "abcrx";
  const ckpt_event events[] = {CKPT_BEFORE_CHECKPOINT, CKPT_BEFORE_CHECKPOINT, CKPT_AFTER_CONTINUE,
                               CKPT_AFTER_RESTART, CKPT_BEFORE_CHECKPOINT};
  for (int at = 0; at < LENGTH(events); ++at) CHECK_EQ(ckpt_add_hook(events[at], note, &letters[at]), 0);
  CHECK_EQ(ckpt_remove_hook(CKPT_BEFORE_CHECKPOINT, note, &letters[4]), 0);
  CHECK_EQ(ckpt_remove_hook(CKPT_BEFORE_CHECKPOINT, note, &letters[4]), CKPT_ERR_ARGUMENT);
  CHECK_EQ(ckpt_add_hook(CKPT_AFTER_RESTART, NULL, NULL), CKPT_ERR_ARGUMENT);
  CHECK_EQ(ckpt_add_hook(CKPT_BEFORE_CHECKPOINT, close_socket, NULL), 0);
  CHECK_EQ(ckpt_add_hook(CKPT_AFTER_CONTINUE, open_socket, NULL), 0);
  CHECK_EQ(ckpt_add_hook(CKPT_AFTER_RESTART, open_socket, NULL), 0);
}

int main(void) {
  add_hooks();
  test_init();
  open_socket(NULL);
  const size_t bytes = (size_t)kPages * kPage;
  char* memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(memory, 7, bytes);
  CHECK_EQ(ckpt_exclude_memory(memory + 1, bytes - 2), 0);
  CHECK_EQ(ckpt_include_memory(memory + (size_t)3 * kPage, kPage), 0);

  const test_outcome outcome = test_checkpoint();
  const char* const traces[] = {[TEST_PLAIN] = "", [TEST_CONTINUED] = "bac", [TEST_RESTARTED] = "bar"};
  CHECK_EQ(strcmp(trace, traces[outcome]), 0);
  for (size_t at = 0; at < bytes; ++at) {
    const size_t page = at / kPage;
    const bool saved = page == 0 || page == 3 || page == kPages - 1;
    CHECK_EQ(memory[at], saved || outcome != TEST_RESTARTED ? 7 : 0);
  }
  close_socket(NULL);
  return test_finalize();
}
