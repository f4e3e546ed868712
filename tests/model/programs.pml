/* The programs that cut.pml is checked on. Each rank's last step goes back to an earlier one. */

typedef Step { mtype kind; byte what; bool rooted; bool firm }
typedef Program { Step steps[5]; byte length }

Program program[RANKS];
byte members[COMMS];  /* one bit for each rank */
byte ranks;
bool leans;  /* on a collective not synchronising. No other program may need a push */
bool stalls;  /* a rank never makes its next call */

inline add(r, its_kind, its_what, is_rooted, is_firm) {
  program[r].steps[program[r].length].kind = its_kind;
  program[r].steps[program[r].length].what = its_what;
  program[r].steps[program[r].length].rooted = is_rooted;
  program[r].steps[program[r].length].firm = is_firm;
  program[r].length++
}

#define barrier(r, c) add(r, COLLECTIVE, c, false, false)
#define bcast(r, c) add(r, COLLECTIVE, c, true, false)
#define ibarrier(r, c) add(r, START, c, false, false)
#define ibcast(r, c) add(r, START, c, true, false)
#define in_place(r, c) add(r, START, c, false, true)
#define wait(r) add(r, WAIT, 0, false, false)
#define send(r, to) add(r, SEND, to, false, false)
#define receive(r) add(r, RECEIVE, 0, false, false)
#define large_in_place(r, c) add(r, COLLECTIVE, c, false, true)
#define stall(r) add(r, STALL, 0, false, false)
#define repeat(r, from) add(r, LOOP, from, false, false)

inline choose_program() {
  if
  :: d_step { /* Rank 1 is behind, and needs a message that is sent only after another collective. */
       ranks = 3; members[0] = 3; members[1] = 4;
       barrier(0, 0); repeat(0, 0);
       receive(1); barrier(1, 0); repeat(1, 0);
       barrier(2, 1); send(2, 1); repeat(2, 0) }
  :: d_step { /* Two groups that know nothing of each other. */
       ranks = 3; members[0] = 3; members[1] = 4;
       barrier(0, 0); repeat(0, 0);
       barrier(1, 0); repeat(1, 0);
       barrier(2, 1); repeat(2, 0) }
  :: d_step { /* Rank 0 enters a blocking collective while rank 1 waits for the one that it has put off. */
       ranks = 3; members[0] = 7; members[1] = 3;
       in_place(0, 1); barrier(0, 0); wait(0); repeat(0, 0);
       in_place(1, 1); wait(1); barrier(1, 0); repeat(1, 0);
       barrier(2, 0); repeat(2, 0) }
  :: d_step { /* A stop signal that rank 1 never joins. */
       ranks = 2; members[0] = 3; members[1] = 3;
       bcast(0, 0); ibarrier(0, 1); barrier(0, 0); repeat(0, 2);
       bcast(1, 0); barrier(1, 0); repeat(1, 1) }
  :: d_step { /* The root sees its broadcast complete before the peer has called it. */
       ranks = 2; members[0] = 3; members[1] = 3;
       ibcast(0, 1); wait(0); barrier(0, 0); repeat(0, 0);
       ibcast(1, 1); barrier(1, 0); wait(1); repeat(1, 0) }
  :: d_step { /* It would hang if a broadcast synchronised. */
       ranks = 2; members[0] = 3; members[1] = 3; leans = true;
       bcast(0, 0); bcast(0, 0); send(0, 1); barrier(0, 1); repeat(0, 0);
       receive(1); bcast(1, 0); bcast(1, 0); barrier(1, 1); repeat(1, 0) }
  :: d_step { /* Rank 2 stalls, while the others leave a broadcast and wait inside a barrier. */
       ranks = 3; members[0] = 7; members[1] = 3; stalls = true;
       barrier(0, 0); bcast(0, 0); barrier(0, 1); barrier(0, 0); repeat(0, 0);
       barrier(1, 0); bcast(1, 0); barrier(1, 1); barrier(1, 0); repeat(1, 0);
       barrier(2, 0); stall(2) }
  :: d_step { /* Rank 0 waits in a call that cannot be issued again. */
       ranks = 2; members[0] = 3; members[1] = 3;
       bcast(0, 1); large_in_place(0, 0); repeat(0, 0);
       bcast(1, 1); large_in_place(1, 0); repeat(1, 0) }
  fi
}
