/* heat [SIZE [STEPS [STEPS_PER_COMMIT]]]: heat spreads over a square plate, on a number of ranks that may
 * change.
 *
 *   ckptpmpi run --dir ckpt -n 2 -- mpirun -n {n} ./heat &
 *   ckptpmpi resize ckpt 5
 *
 * The answer is the same to the last bit however often the job is resized, stopped or killed. */
#include <ckptpmpi/data.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  int width;
  int rows;         /* of this rank */
  int64_t first;    /* the global number of its first row */
  int above, below; /* ranks */
  double* cells;    /* its rows, between two that mirror the neighbours' */
  double* next;
} Plate;

static int64_t check(int64_t result) {
  if (result < 0) {
    fprintf(stderr, "heat: %s\n", ckpt_data_strerror((int)result));
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return result;
}

static double* row(const Plate* plate, int number) {
  return plate->cells + (size_t)(number + 1) * plate->width;
}

static Plate make_plate(const ckpt_data* set, int size, int rank) {
  Plate plate = {.width = size, .above = MPI_PROC_NULL, .below = MPI_PROC_NULL};
  plate.rows = (int)check(ckpt_data_local_count(set, size, CKPT_BLOCK));
  if (plate.rows > 0) {
    plate.first = check(ckpt_data_global_index(set, size, CKPT_BLOCK, 0));
    if (plate.first > 0) plate.above = rank - 1;
    if (plate.first + plate.rows < size) plate.below = rank + 1;
  }
  plate.cells = calloc((size_t)(plate.rows + 2) * size, sizeof(double));
  plate.next = calloc((size_t)(plate.rows + 2) * size, sizeof(double));
  if (plate.cells == NULL || plate.next == NULL) check(CKPT_DATA_ERR_MEMORY);
  for (int y = 0; y < plate.rows; ++y) {
    for (int x = 1; x < size - 1; ++x) row(&plate, y)[x] = (double)((plate.first + y) * x % 101);
  }
  return plate;
}

static void advance(const Plate* plate) {
  const int width = plate->width;
  MPI_Sendrecv(row(plate, 0), width, MPI_DOUBLE, plate->above, 0, row(plate, plate->rows), width, MPI_DOUBLE,
               plate->below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(row(plate, plate->rows - 1), width, MPI_DOUBLE, plate->below, 0, row(plate, -1), width,
               MPI_DOUBLE, plate->above, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int y = 0; y < plate->rows; ++y) {
    const double* here = row(plate, y);
    double* result = plate->next + (size_t)y * width;
    for (int x = 1; x < width - 1; ++x) {
      result[x] = 0.2 * (here[x] + here[x - 1] + here[x + 1] + here[x - width] + here[x + width]);
    }
  }
  memcpy(row(plate, 0), plate->next, (size_t)plate->rows * width * sizeof(double));
}

/* Sums integers, since a sum of doubles would depend on how the rows are shared out. */
static uint64_t fingerprint(const Plate* plate) {
  uint64_t sum = 0;
  for (int64_t cell = 0; cell < (int64_t)plate->rows * plate->width; ++cell) {
    uint64_t bits = 0;
    memcpy(&bits, row(plate, 0) + cell, sizeof bits);
    sum += bits * (2 * (uint64_t)(plate->first * plate->width + cell) + 1);
  }
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  return sum;
}

static int argument(int argc, char** argv, int position, int otherwise) {
  const long value = position < argc ? strtol(argv[position], NULL, 10) : otherwise;
  if (value < 1 || value > INT32_MAX) check(CKPT_DATA_ERR_ARGUMENT);
  return (int)value;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int size = argument(argc, argv, 1, 1024);
  const int steps = argument(argc, argv, 2, 30000);
  const int steps_per_commit = argument(argc, argv, 3, 2000);

  ckpt_data* set = NULL;
  check(ckpt_data_open(MPI_COMM_WORLD, "heat", &set));
  const Plate plate = make_plate(set, size, rank);
  int step = 0;
  MPI_Datatype row_type = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(size, MPI_DOUBLE, &row_type);
  MPI_Type_commit(&row_type);
  check(ckpt_data_protect(set, "u", row(&plate, 0), size, row_type, CKPT_BLOCK));
  check(ckpt_data_protect(set, "step", &step, 1, MPI_INT, CKPT_REPLICATED));
  MPI_Type_free(&row_type);
  check(ckpt_data_restore(set));
  if (rank == 0) printf("at step %d on %d ranks\n", step, ranks);
  fflush(stdout);

  int stopping = 0;
  while (step < steps && !stopping) {
    advance(&plate);
    ++step;
    stopping = check(ckpt_data_probe_resize(set)) > 0;
    if (stopping || step % steps_per_commit == 0) check(ckpt_data_commit(set));
  }
  check(ckpt_data_close(set));

  const uint64_t answer = fingerprint(&plate);
  if (rank == 0 && !stopping) printf("answer %016" PRIx64 " after %d steps\n", answer, step);
  free(plate.cells);
  free(plate.next);
  MPI_Finalize();
  return stopping ? CKPT_EXIT_STOPPED : 0;
}
