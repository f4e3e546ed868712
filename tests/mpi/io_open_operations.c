/* Nonblocking and split reads and writes are open at a checkpoint, and then at arbitrary moments.
 * test-ranks: 2 */
#include "mpitest.h"

enum { kAt, kPointer, kAtAll, kSplit, kWays };
enum { kBytes = 50000 };

static MPI_File files[kWays];
static char buffers[kWays][kBytes];
static MPI_Request requests[kWays];

static int seed(int round, int way, int rank) { return (round * 10 + way) * 10 + rank; }

static void start_writes(int round) {
  const MPI_Offset own = (MPI_Offset)world_rank * kBytes;
  for (int way = 0; way < kWays; ++way) test_fill(buffers[way], kBytes, seed(round, way, world_rank));
  MPI_File_iwrite_at(files[kAt], own, buffers[kAt], kBytes, MPI_BYTE, &requests[kAt]);
  MPI_File_seek(files[kPointer], own, MPI_SEEK_SET);
  MPI_File_iwrite(files[kPointer], buffers[kPointer], kBytes, MPI_BYTE, &requests[kPointer]);
  MPI_File_iwrite_at_all(files[kAtAll], own, buffers[kAtAll], kBytes, MPI_BYTE, &requests[kAtAll]);
  MPI_File_write_at_all_begin(files[kSplit], own, buffers[kSplit], kBytes, MPI_BYTE);
}

static void start_reads(void) {
  const MPI_Offset other = (MPI_Offset)next_rank * kBytes;
  MPI_File_iread_at(files[kAt], other, buffers[kAt], kBytes, MPI_BYTE, &requests[kAt]);
  MPI_File_seek(files[kPointer], other, MPI_SEEK_SET);
  MPI_File_iread(files[kPointer], buffers[kPointer], kBytes, MPI_BYTE, &requests[kPointer]);
  MPI_File_iread_at_all(files[kAtAll], other, buffers[kAtAll], kBytes, MPI_BYTE, &requests[kAtAll]);
  MPI_File_read_at_all_begin(files[kSplit], other, buffers[kSplit], kBytes, MPI_BYTE);
}

static void finish(bool writing) {
  MPI_Status statuses[kWays];
  for (int way = 0; way < kSplit; ++way) CHECK_EQ(MPI_Wait(&requests[way], &statuses[way]), MPI_SUCCESS);
  if (writing) {
    CHECK_EQ(MPI_File_write_at_all_end(files[kSplit], buffers[kSplit], &statuses[kSplit]), MPI_SUCCESS);
  } else {
    CHECK_EQ(MPI_File_read_at_all_end(files[kSplit], buffers[kSplit], &statuses[kSplit]), MPI_SUCCESS);
  }
  for (int way = 0; way < kWays; ++way) {
    int count = -1;
    MPI_Get_count(&statuses[way], MPI_BYTE, &count);
    CHECK_EQ(count, kBytes);
  }
  MPI_Offset position = 0;
  MPI_File_get_position(files[kPointer], &position);
  CHECK_EQ(position, ((writing ? world_rank : next_rank) + 1LL) * kBytes);
  MPI_Barrier(MPI_COMM_WORLD);
}

static void one_round(int round, bool checkpoints) {
  for (int writing = 1; writing >= 0; --writing) {
    if (writing) {
      start_writes(round);
    } else {
      start_reads();
    }
    if (checkpoints) {
      MPI_Barrier(MPI_COMM_WORLD);
      test_checkpoint();
    }
    finish(writing);
  }
  for (int way = 0; way < kWays; ++way) CHECK(test_holds(buffers[way], kBytes, seed(round, way, next_rank)));
}

int main(void) {
  test_init();
  const char* const names[] = {"at", "pointer", "at_all", "split"};
  for (int way = 0; way < kWays; ++way) {
    CHECK_EQ(MPI_File_open(MPI_COMM_WORLD, names[way], MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL,
                           &files[way]),
             MPI_SUCCESS);
  }
  one_round(0, true);
  test_storm_begin();
  for (int round = 1; test_storm_lasts(); ++round) one_round(round, false);
  for (int way = 0; way < kWays; ++way) MPI_File_close(&files[way]);
  return test_finalize();
}
