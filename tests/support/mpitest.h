/* What a test program needs: checks, and points at which it meets the test that runs it.
 *
 * Points are numbered in the order in which a rank reaches them, so every rank makes one call for each point,
 * from one thread at a time. A rank announces a point on standard output and learns that the test has dealt
 * with it from a symbolic link. It holds no descriptor for this, and makes no MPI call while it waits.
 * docs/internals/testing.md describes the options that a program can state in its opening comment. */
#ifndef MPITEST_H
#define MPITEST_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

/* The standard ABI has no Fortran, and calls the same conversions otherwise. */
#ifdef MPI_H_ABI
#include <string.h>
#define MPI_Fint int
#define MPI_Comm_c2f MPI_Comm_toint
#define MPI_Comm_f2c MPI_Comm_fromint
#define MPI_Errhandler_c2f MPI_Errhandler_toint
#define MPI_Errhandler_f2c MPI_Errhandler_fromint
#define MPI_File_c2f MPI_File_toint
#define MPI_File_f2c MPI_File_fromint
#define MPI_Group_c2f MPI_Group_toint
#define MPI_Group_f2c MPI_Group_fromint
#define MPI_Info_c2f MPI_Info_toint
#define MPI_Info_f2c MPI_Info_fromint
#define MPI_Message_c2f MPI_Message_toint
#define MPI_Message_f2c MPI_Message_fromint
#define MPI_Op_c2f MPI_Op_toint
#define MPI_Op_f2c MPI_Op_fromint
#define MPI_Request_c2f MPI_Request_toint
#define MPI_Request_f2c MPI_Request_fromint
#define MPI_Session_c2f MPI_Session_toint
#define MPI_Session_f2c MPI_Session_fromint
#define MPI_Type_c2f MPI_Type_toint
#define MPI_Type_f2c MPI_Type_fromint
#define MPI_Win_c2f MPI_Win_toint
#define MPI_Win_f2c MPI_Win_fromint
#define MPI_Status_c2f(status, numbers) memcpy(numbers, status, sizeof(MPI_Status))
#define MPI_Status_f2c(numbers, status) memcpy(status, numbers, sizeof(MPI_Status))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The last two are this rank's neighbours in a ring. */
extern int world_rank, world_size, next_rank, previous_rank;

/* MPI_Init or MPI_Init_thread, then test_begin(). */
void test_init(void);
void test_init_thread(int level);
/* MPI_Finalize, then test_end(). Returns 0, for main to return. */
int test_finalize(void);
/* For a program that starts and ends MPI by itself. */
void test_begin(int rank, int size);
void test_end(void);

typedef enum { TEST_PLAIN, TEST_CONTINUED, TEST_RESTARTED } test_outcome;

/* The job is checkpointed, and in restart mode ended and resumed, once all ranks are here. */
test_outcome test_checkpoint(void);
/* Stands in for any point on a rank that goes on at once, usually into an MPI call in which it then waits. */
void test_pass(void);
/* A checkpoint requested here must fail with a message that contains `why`. */
void test_checkpoint_refused(const char* why);
/* The ranks only wait for each other, without MPI. */
void test_meet(void);

/* A checkpoint after which the job always runs on. In restart mode the job is killed the first time that it
 * reaches test_crash(), and resumes from its newest checkpoint. No other point lies between the two. */
test_outcome test_save(void);
test_outcome test_crash(void);

/* From test_storm_begin(), which does not wait, the job is checkpointed at arbitrary moments. The program
 * works on until test_storm_over() turns true, which ranks see at different times, or until the collective
 * test_storm_lasts() turns false. */
void test_storm_begin(void);
bool test_storm_over(void);
bool test_storm_lasts(void);

/* A new communicator of all ranks in reverse order, so that a rank mistaken for a world rank shows. */
MPI_Comm test_reversed_world(void);
/* Passes a message round the ranks of an intracommunicator and reduces over them. */
void test_exercise(MPI_Comm comm);
/* Whether a request is still open after MPI has had ample occasion to complete it. */
bool test_stays_open(MPI_Request* request);
int test_error_class(int code);
/* Whether the program runs on MPICH 5 or later without ckptpmpi. Faults of that MPI are excused only then. */
bool test_is_plain_mpich_5(void);
/* As test_error_class(), for a call whose error handler has noted the code. Plain MPICH 5 then returns
 * MPI_SUCCESS. */
int test_handled_class(int returned, const int* noted);

/* Fills a buffer with bytes that depend on `seed` and their position, and recognises them. */
void test_fill(void* buffer, size_t bytes, int seed);
bool test_holds(const void* buffer, size_t bytes, int seed);
/* Zeroed memory, or the test fails. */
void* test_allocate(size_t bytes);

__attribute__((noreturn, format(printf, 3, 4))) void test_fail(const char* file, int line, const char* format,
                                                               ...);
void test_check(bool holds, const char* text, const char* file, int line);
void test_check_equal(long long actual, long long expected, const char* text, const char* file, int line);
void test_check_status(const MPI_Status* status, int source, int tag, MPI_Datatype type, int count,
                       const char* file, int line);

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) test_check(condition, #condition, __FILE__, __LINE__)
#define CHECK_EQ(actual, expected) test_check_equal(actual, expected, #actual, __FILE__, __LINE__)
/* MPICH's probes do not clear the mark of a cancellation, so give them a zeroed status. */
#define CHECK_STATUS(status, source, tag, type, count) \
  test_check_status(status, source, tag, type, count, __FILE__, __LINE__)
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

#ifdef __cplusplus
}
#endif

#endif
