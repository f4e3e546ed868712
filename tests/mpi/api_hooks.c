/* Hooks run in their order, once for each event. One closes a socket, which could not be saved, and others
 * open it again. Memory that is left out reads as zeros after a restart and is untouched otherwise.
 * test-ranks: 2 */
#include <ckptpmpi/ckptpmpi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "mpitest.h"

enum { kPage = 4096, kBytes = 64 * kPage };

static char story[32];
static int connection = -1;

static void tell(void* letter) {
  CHECK_EQ(ckpt_checkpoint(), CKPT_ERR_STATE);
  story[strlen(story)] = *(char*)letter;
}

static void open_socket(void* unused) {
  (void)unused;
  CHECK_EQ(connection, -1);
  connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  CHECK(connection >= 0);
}

static void close_socket(void* unused) {
  (void)unused;
  CHECK_EQ(close(connection), 0);
  connection = -1;
}

static void add_hooks(void) {
  static char letters[] = "abcdrsx";
  for (int i = 0; i < 6; ++i) CHECK_EQ(ckpt_add_hook((ckpt_event)(i / 2), tell, &letters[i]), 0);
  CHECK_EQ(ckpt_add_hook(CKPT_BEFORE_CHECKPOINT, tell, &letters[6]), 0);
  CHECK_EQ(ckpt_remove_hook(CKPT_BEFORE_CHECKPOINT, tell, &letters[6]), 0);
  CHECK_EQ(ckpt_remove_hook(CKPT_BEFORE_CHECKPOINT, tell, &letters[6]), CKPT_ERR_ARGUMENT);
  CHECK_EQ(ckpt_add_hook(CKPT_BEFORE_CHECKPOINT, NULL, NULL), CKPT_ERR_ARGUMENT);
  CHECK_EQ(ckpt_add_hook(CKPT_BEFORE_CHECKPOINT, close_socket, NULL), 0);
  CHECK_EQ(ckpt_add_hook(CKPT_AFTER_CONTINUE, open_socket, NULL), 0);
  CHECK_EQ(ckpt_add_hook(CKPT_AFTER_RESTART, open_socket, NULL), 0);
}

int main(void) {
  test_init();
  add_hooks();
  open_socket(NULL);
  char* memory[2];
  for (int i = 0; i < 2; ++i) {
    memory[i] = aligned_alloc(kPage, kBytes);
    CHECK(memory[i] != NULL);
    memset(memory[i], 1, kBytes);
    CHECK_EQ(ckpt_exclude_memory(memory[i] + 10, kBytes - 20), 0); /* all but the first and the last page */
  }
  CHECK_EQ(ckpt_include_memory(memory[1] + 10, kBytes - 20), 0);

  const test_outcome outcome = test_checkpoint();
  const char* const stories[] = {[TEST_PLAIN] = "", [TEST_CONTINUED] = "bacd", [TEST_RESTARTED] = "bars"};
  if (strcmp(story, stories[outcome]) != 0) FAIL("the hooks ran as '%s'", story);
  close_socket(NULL);
  for (int i = 0; i < kBytes; ++i) {
    CHECK_EQ(memory[0][i], outcome != TEST_RESTARTED || i < kPage || i >= kBytes - kPage);
    CHECK_EQ(memory[1][i], 1);
  }
  CHECK_EQ(ckpt_include_memory(memory[0] + 10, kBytes - 20), 0);
  for (int i = 0; i < 2; ++i) free(memory[i]);
  return test_finalize();
}
