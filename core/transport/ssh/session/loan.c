/* Lending a session to a worker for one step. session.h says who may touch what meanwhile.
 *
 * libssh2 shares nothing between sessions but constant tables, and OpenSSL locks what it shares. */
#include "support/class.h"
#include "transport/ssh/session/session.h"

struct mh_ssh_lender {
  mh_pool *pool; /* NULL once it has failed to start a thread. */
  int sessions;
};

struct mh_ssh_lender *mh_ssh_lender_of(lua_State *L) {
  static const mh_class type = {.name = "moonherd.SshLender"};
  /* Made before any session, the pool is finalized after each has been recalled. */
  mh_pool *pool = mh_pool_of(L, MH_POOL_CPU);
  bool fresh;
  struct mh_ssh_lender *lender = mh_singleton(L, &type, sizeof *lender, &fresh);
  lender->pool = pool;
  return lender;
}

void mh_ssh_count_session(struct mh_ssh_lender *lender, int change) { lender->sessions += change; }

/* With one session the loop has nothing else to do, and a worker would only add delay. */
bool mh_ssh_may_lend(const mh_ssh *ssh) {
  return ssh->loan.lender->pool && ssh->loan.lender->sessions > 1;
}

static void run(mh_work *work) {
  mh_ssh *ssh = (mh_ssh *)work;
  ssh->loan.step(ssh);
  mh_wire_send(&ssh->wire);
}

static void take_back(mh_ssh *ssh) {
  ssh->loan.out = false;
  ssh->loan.returned = true;
}

static void on_done(mh_work *work, bool ran) {
  (void)ran; /* Whoever lends a session looks at what has come of it, as after a recall. */
  mh_ssh *ssh = (mh_ssh *)work;
  take_back(ssh);
  ssh->loan.on_return(ssh);
}

bool mh_ssh_lend(mh_ssh *ssh, mh_ssh_step *step) {
  mh_ssh_loan *loan = &ssh->loan;
  if (!mh_ssh_may_lend(ssh)) return false;
  loan->work = (mh_work){.run = run, .done = on_done};
  loan->step = step;
  loan->out = mh_pool_submit(loan->lender->pool, &loan->work);
  if (!loan->out) loan->lender->pool = NULL;
  return loan->out;
}

void mh_ssh_recall(mh_ssh *ssh) {
  if (!ssh->loan.out) return;
  mh_pool_recall(ssh->loan.lender->pool, &ssh->loan.work);
  take_back(ssh);
}
