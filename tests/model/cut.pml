/* The gate, votes, commits, put-off collectives, pushes, lowered cuts and the freeze, for Spin. check.py runs it.
 *
 * Each rank repeats a small program for ever (programs.pml). One checkpoint is requested at an arbitrary
 * moment. Safety: the cut splits no collective. Liveness: under weak fairness it is reached.
 * -DWITHOUT_<RULE> takes one rule out, and the check must then fail.
 *
 * Left to the simulator: the tree, time and patience, holds, and making and freeing communicators. */

#define RANKS 3
#define COMMS 2
#define NO_FLOOR 100

mtype = { COLLECTIVE, START, WAIT, SEND, RECEIVE, STALL, LOOP,  /* steps */
          BEFORE, NUMBERED, AT_GATE, INSIDE,                    /* stages of a collective */
          ASK, COMMIT, PUSH, CUT, LOWER };                      /* orders */

#include "programs.pml"

typedef Counter {
  short issued, firm, target;  /* as in seqnum::Counter */
  short floor = NO_FLOOR;
  short started, for_good;     /* what has really happened in MPI */
  short lost                   /* the last that a restart could not issue again, even from the log */
}

typedef Rank {
  Counter on[COMMS];
  byte next;
  mtype stage;
  bool closed, forced, summoned, frozen, at_cut;
  bool has_mail;
  /* Its one nonblocking collective. */
  bool requested, put_off, pushed, request_firm, request_rooted;
  byte request_comm;
  short request
}

/* Of the reports of the wave under way, as seqnum::Summary. */
typedef Summary { bool any; short min_vote, max_vote, min_entered, min_target, max_target }

Rank rank[RANKS];
Summary summary[COMMS];
short raise_to[COMMS];  /* the targets in the poll under way */
short lower_to[COMMS] = NO_FLOOR;
bool may_lower;  /* once at any moment; for a rank that stalls, also whenever all stand still */
bool needy, stirred, saved;
hidden byte i, j;

#define MAX(a, b) ((a) > (b) -> (a) : (b))
#define MIN(a, b) ((a) < (b) -> (a) : (b))
#define MEMBER(r, c) ((members[c] >> (r)) & 1)
#define ALL(test, c, n) (test(0, c, n) && test(1, c, n) && test(2, c, n))
#define HAS_STARTED(r, c, n) (!MEMBER(r, c) || rank[r].on[c].started >= (n))
#define IS_PAST(r, c, n) (!MEMBER(r, c) || (rank[r].on[c].for_good >= (n) && rank[r].on[c].floor >= (n)))
/* Rank 0 is the root of every broadcast. */
#define COMPLETE(c, n, rooted) ((rooted) -> rank[0].on[c].started >= (n) : ALL(HAS_STARTED, c, n))

#define me rank[r]
#define step program[r].steps[me.next]
#define counter me.on[step.what]
#define request_counter me.on[me.request_comm]
#define CUT_OF(r, c) MIN(rank[r].on[c].target, rank[r].on[c].floor)
#define ADMITS(c, n) (!me.closed || (n) <= CUT_OF(r, c))
#define WAITS_ON(c) (me.stage == AT_GATE && step.what == (c))

/* Keeps the numbers finite: counts from the last collective that all members are past. */
inline renumber(c) {
  do
  :: ALL(IS_PAST, c, 1) && lower_to[c] > 0 ->
    lower_to[c] = lower_to[c] - (lower_to[c] != NO_FLOOR);
    raise_to[c] = MAX(0, raise_to[c] - 1);
    if
    :: summary[c].any ->
      summary[c].min_vote--; summary[c].max_vote--; summary[c].min_entered--;
      summary[c].min_target--; summary[c].max_target--
    :: else
    fi;
    for (i : 0 .. RANKS - 1) {
      if
      :: MEMBER(i, c) ->
        rank[i].on[c].issued--; rank[i].on[c].started--; rank[i].on[c].for_good--;
        rank[i].on[c].floor = rank[i].on[c].floor - (rank[i].on[c].floor != NO_FLOOR);
        rank[i].on[c].lost = MAX(0, rank[i].on[c].lost - 1);
        rank[i].on[c].firm = MAX(0, rank[i].on[c].firm - 1);
        rank[i].on[c].target = MAX(0, rank[i].on[c].target - 1);
        rank[i].request = rank[i].request - (rank[i].requested && rank[i].request_comm == c)
      :: else
      fi
    }
  :: else -> break
  od;
  skip
}

inline advance() {
  me.next++;
  if :: step.kind == LOOP -> me.next = step.what :: else fi
}

/* Collective n can no longer be taken back. */
inline make_firm(c, n) {
  me.on[c].firm = MAX(me.on[c].firm, n);
  if
#ifndef WITHOUT_FORCING
  :: me.closed && n > me.on[c].target -> me.on[c].target = n; me.forced = true; stirred = true
#endif
  :: else
  fi
}

inline start_request() {
  me.put_off = false; me.pushed = false;
  request_counter.started = me.request;
  if
  :: me.request_firm ->
    request_counter.for_good = me.request; request_counter.lost = me.request; make_firm(me.request_comm, me.request)
  :: else
  fi
}

inline enter() {
#ifndef WITHOUT_STARTING_PUT_OFF
  if :: me.put_off -> start_request() :: else fi;
#endif
  counter.firm = counter.issued; counter.started = counter.issued; counter.for_good = counter.issued;
  counter.lost = (step.firm -> counter.issued : counter.lost);
  me.stage = INSIDE; stirred = stirred || me.closed
}

#ifdef WITHOUT_REPEATABLE
#define FIRM true
#else
#define FIRM step.firm
#endif

#define SAFE_POINT (me.stage == BEFORE || me.stage == AT_GATE)
#define RUNS (!me.frozen && !(me.summoned && SAFE_POINT))
#define AT(what_kind, at_stage) (RUNS && step.kind == what_kind && me.stage == at_stage)
#define SHORT_OF(c) (MEMBER(r, c) && me.on[c].issued - WAITS_ON(c) < CUT_OF(r, c))
#ifdef WITHOUT_FINISHING
#define STOPS_INSIDE (me.stage == INSIDE && !step.firm && counter.floor != NO_FLOOR)
#else
#define STOPS_INSIDE (me.stage == INSIDE && !step.firm && counter.issued > counter.floor)
#endif
#ifdef WITHOUT_REPEAT_CHECK
#define HAS_LOST(c) false
#else
#define HAS_LOST(c) (me.on[c].lost > me.on[c].floor)
#endif

proctype application(byte r) {
  do
#ifdef WITHOUT_FENCE
  /* The load of the flag overtakes the store of the number. */
  :: d_step { AT(COLLECTIVE, BEFORE) && !me.closed -> me.stage = NUMBERED }
  :: d_step { AT(COLLECTIVE, NUMBERED) -> counter.issued++; enter() }
  :: d_step { AT(COLLECTIVE, BEFORE) && me.closed -> counter.issued++; me.stage = AT_GATE; stirred = true }
#else
  /* The hot path is two steps, and the gate may close between them. */
  :: d_step { AT(COLLECTIVE, BEFORE) ->
       counter.issued++; counter.firm = counter.issued; me.stage = NUMBERED }
  :: d_step { AT(COLLECTIVE, NUMBERED) ->
       if
       :: ADMITS(step.what, counter.issued) -> enter()
       :: else -> me.stage = AT_GATE; stirred = true
       fi }
#endif
  :: d_step { AT(COLLECTIVE, AT_GATE) && ADMITS(step.what, counter.issued) -> enter() }
  :: d_step { AT(COLLECTIVE, INSIDE) && COMPLETE(step.what, counter.issued, step.rooted) ->
       counter.lost = (step.rooted -> counter.lost : counter.issued);
       renumber(step.what); me.stage = BEFORE; advance() }

  :: d_step { AT(START, BEFORE) ->
       counter.issued++;
       me.requested = true; me.request = counter.issued; me.request_comm = step.what;
       me.request_firm = FIRM; me.request_rooted = step.rooted;
       if :: ADMITS(step.what, me.request) -> start_request() :: else -> me.put_off = true fi;
       stirred = stirred || me.closed; advance() }
  :: d_step { RUNS && SAFE_POINT && me.put_off && (me.pushed || ADMITS(me.request_comm, me.request)) ->
       start_request() }
  :: d_step { AT(WAIT, BEFORE) && !me.put_off && COMPLETE(me.request_comm, me.request, me.request_rooted) ->
       request_counter.for_good = MAX(request_counter.for_good, me.request);
       request_counter.lost = MAX(request_counter.lost, (me.request_rooted -> 0 : me.request));
       make_firm(me.request_comm, me.request);
       me.requested = false; me.request = 0; renumber(me.request_comm); advance() }

  :: d_step { AT(SEND, BEFORE) && !rank[step.what].has_mail -> rank[step.what].has_mail = true; advance() }
  :: d_step { AT(RECEIVE, BEFORE) && me.has_mail -> me.has_mail = false; advance() }

  :: d_step { me.summoned && (SAFE_POINT || STOPS_INSIDE) ->
       me.summoned = false; me.frozen = true;
       me.at_cut = !me.forced && !SHORT_OF(0) && !SHORT_OF(1) && !HAS_LOST(0) && !HAS_LOST(1) }
  od
}

inline take_poll() {
  for (j : 0 .. COMMS - 1) {
    if
    :: MEMBER(r, j) ->
      me.on[j].target = MAX((me.closed -> me.on[j].target : me.on[j].firm), raise_to[j]);
      me.on[j].floor = (order == LOWER -> lower_to[j] : NO_FLOOR);
      if :: order == PUSH && WAITS_ON(j) -> me.on[j].target = me.on[j].issued :: else fi
    :: else
    fi
  }
  me.closed = true;
  me.pushed = me.pushed || (order == PUSH && me.put_off)
}

hidden short vote, entered, target;
hidden byte unsettled, undelivered, can_commit;

#define sum summary[j]
#define LEAST(field, value) sum.field = (sum.any -> MIN(sum.field, value) : value)
#define MOST(field, value) sum.field = (sum.any -> MAX(sum.field, value) : value)

inline report() {
  for (j : 0 .. COMMS - 1) {
    if
    :: MEMBER(r, j) ->
      target = me.on[j].target;
      /* A number that the hot path has only just stored is not a vote yet, unless it is within the target. */
      vote = me.on[j].issued - (me.stage == NUMBERED && step.what == j && me.on[j].issued > target);
      entered = vote - WAITS_ON(j);
      LEAST(min_vote, vote); MOST(max_vote, vote); LEAST(min_entered, entered);
      LEAST(min_target, target); MOST(max_target, target);
      sum.any = true;
#ifdef WITHOUT_BEHIND_BY_VOTES
      needy = needy || entered < target
#else
      needy = needy || vote < target
#endif
    :: else
    fi
  }
  me.forced = false
}

/* What the homes and the root make of the reports. Sets the next order, or none. */
inline judge() {
  unsettled = false; undelivered = false; can_commit = false;
  for (j : 0 .. COMMS - 1) {
    unsettled = unsettled || sum.min_entered < sum.max_target;
    lower_to[j] = ((may_lower || stalls) && sum.min_entered < sum.max_target -> sum.min_entered : NO_FLOOR);
    undelivered = undelivered || sum.min_target < sum.max_target;
#if defined(WITHOUT_COMMITS)
    vote = sum.max_target;
#elif defined(WITHOUT_UNANIMITY)
    vote = sum.max_vote;
#else
    vote = sum.min_vote;
#endif
    can_commit = can_commit || (needy && vote > sum.max_target);
    raise_to[j] = MAX(0, (needy -> MAX(vote, sum.max_target) : sum.max_target));
    sum.any = false; sum.min_vote = 0; sum.max_vote = 0; sum.min_entered = 0; sum.min_target = 0; sum.max_target = 0
  }
  order = (!unsettled -> CUT : (can_commit -> COMMIT : (undelivered -> ASK : 0)));
  needy = false
}

inline check_cut() {
  for (j : 0 .. COMMS - 1) {
    target = -1;
    for (i : 0 .. ranks - 1) {
      if
      :: MEMBER(i, j) ->
        assert(target == -1 || target == CUT_OF(i, j));
        target = CUT_OF(i, j);
        assert((rank[i].on[j].floor == NO_FLOOR -> rank[i].on[j].for_good : rank[i].on[j].lost) <= target);
        assert(rank[i].stage != INSIDE || program[i].steps[rank[i].next].what != j || rank[i].on[j].issued > target);
        assert(rank[i].on[j].issued - (rank[i].stage == AT_GATE && program[i].steps[rank[i].next].what == j)
               >= target)
      :: else
      fi
    }
  }
  saved = true
}

#define EVERY(field) (rank[0].field && rank[1].field && (ranks < 3 || rank[2].field))

inline thaw() {
  for (i : 0 .. ranks - 1) {
    rank[i].frozen = false; rank[i].at_cut = false; rank[i].summoned = false;
    rank[i].on[0].floor = NO_FLOOR; rank[i].on[1].floor = NO_FLOOR
  }
  lower_to[0] = NO_FLOOR; lower_to[1] = NO_FLOOR;
  order = ASK; r = 0
}

#define IS_CUT (order == CUT || order == LOWER)
#define HAS_FLOORS (lower_to[0] != NO_FLOOR || lower_to[1] != NO_FLOOR)

/* A wave goes down the ranks and comes back up, one rank at a time, while all of them run. */
proctype coordinator() {
  mtype order = ASK;
  byte r;
  bool returning;
  do
  :: d_step { order != 0 && !returning && r < ranks ->
       take_poll(); me.summoned = IS_CUT;
       r++;
       if
       :: r == ranks && !IS_CUT ->
         returning = true; raise_to[0] = 0; raise_to[1] = 0; lower_to[0] = NO_FLOOR; lower_to[1] = NO_FLOOR
       :: else
       fi }
  :: d_step { returning ->
       r--; stirred = stirred && r < ranks - 1; report();
       if :: r == 0 -> returning = false; judge() :: else fi }
  :: d_step { order == 0 && stirred -> order = ASK }
#if !defined(WITHOUT_PUSHES) && !defined(WITHOUT_COMMITS)
  :: order == 0 && !stalls && timeout -> assert(leans); order = PUSH
#endif
#ifndef WITHOUT_LOWERING
  :: d_step { (order == 0 || order == ASK) && r == 0 && may_lower && HAS_FLOORS -> may_lower = false; order = LOWER }
  :: order == 0 && stalls && timeout -> order = LOWER
#endif
#ifndef WITHOUT_WITHDRAWAL
  :: order == LOWER && timeout -> d_step { thaw() }
#endif
  :: IS_CUT && EVERY(frozen) ->
    if
#ifdef WITHOUT_SECOND_LOOK
    :: true -> d_step { check_cut() }; break
#else
    :: EVERY(at_cut) -> d_step { check_cut() }; break
#endif
    :: else -> d_step { thaw() }
    fi
  od
}

init {
  byte r;
  atomic {
#ifdef LOWERS
    may_lower = LOWERS;
#else
    if :: may_lower = true :: skip fi;
#endif
    choose_program();
    for (r : 0 .. ranks - 1) { rank[r].stage = BEFORE; run application(r) }
    run coordinator()
  }
}

ltl a_cut_is_reached { <> saved }
