/* relay PORT SERVER_PORT: a slow or faulty network between TCP clients and a server.
 * It takes orders on stdin, "WORD up|down|both NUMBER", and answers each with its counts. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { UP, DOWN };
enum { MAX_LINKS = 2048, READ_SIZE = 1 << 16, MAX_QUEUED = 8 << 20, TRICKLE_MICROSECONDS = 200 };

typedef struct {
  enum fault_kind { NONE, CUT, STALL, TRICKLE, FLIP } kind;
  size_t after; /* Bytes that still pass untouched. */
} fault;

typedef struct chunk {
  struct chunk *next;
  long long due;
  long trip;         /* The round trip that it belongs to. */
  size_t size, sent; /* An empty chunk is the end of the stream. */
  char bytes[];
} chunk;

/* One direction of a link. */
typedef struct {
  int from, to;
  chunk *first, *last;
  size_t queued;
  long trip; /* Of the latest chunk delivered. */
  bool read_all, sent_all, blocked;
  fault fault;
} flow;

static flow links[MAX_LINKS][2];
static size_t link_count, bytes[2], accepted;
static long round_trips;
static long long delay;
static fault faults[2];

static long long microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static void pop(flow *f) {
  chunk *c = f->first;
  f->first = c->next;
  f->queued -= c->size;
  free(c);
}

static void drop(size_t i) {
  for (int way = UP; way <= DOWN; way++) {
    while (links[i][way].first) pop(&links[i][way]);
    close(links[i][way].from);
  }
  memmove(links[i], links[--link_count], sizeof links[i]);
}

static void tune(int fd) {
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  fcntl(fd, F_SETFL, O_NONBLOCK);
}

static void add_link(int listener, int server_port) {
  struct sockaddr_in address;
  int client = accept(listener, NULL, NULL), server = socket(AF_INET, SOCK_STREAM, 0);
  if (client < 0 || server < 0 || link_count == MAX_LINKS) err(1, "too many connections");
  getsockname(client, (struct sockaddr *)&address, &(socklen_t){sizeof address});
  address.sin_port = htons(server_port);
  if (connect(server, (struct sockaddr *)&address, sizeof address) < 0) {
    close(client);
    close(server);
    return;
  }
  tune(client);
  tune(server);
  links[link_count][UP] = (flow){.from = client, .to = server, .fault = faults[UP]};
  links[link_count++][DOWN] = (flow){.from = server, .to = client, .fault = faults[DOWN]};
  accepted++;
}

static void receive(flow *link, int way) {
  static char buffer[READ_SIZE];
  flow *f = &link[way];
  ssize_t got = read(f->from, buffer, sizeof buffer);
  if (got < 0 && errno == EAGAIN) return;
  /* A sender may wait for our acknowledgement, which Linux would hold back for 40 ms. */
  setsockopt(f->from, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
  size_t size = got < 0 ? 0 : (size_t)got;
  chunk *c = malloc(sizeof *c + size);
  if (!c) err(1, "malloc");
  /* What a client sends after it has heard from the server starts the next round trip. */
  *c = (chunk){.due = microseconds() + delay, .trip = link[!way].trip + (way == UP), .size = size};
  memcpy(c->bytes, buffer, size);
  *(f->first ? &f->last->next : &f->first) = c;
  f->last = c;
  f->queued += size;
  f->read_all = size == 0;
}

static bool struck(const flow *f, enum fault_kind kind) {
  return f->fault.kind == kind && f->fault.after == 0;
}

static bool can_send(const flow *f) { return f->first && !f->blocked && !struck(f, STALL); }

/* Sends what is due. Returns false if the link is to be cut. */
static bool deliver(flow *f, int way) {
  while (can_send(f) && f->first->due <= microseconds()) {
    chunk *c = f->first;
    if (struck(f, CUT)) return false;
    size_t size = c->size - c->sent;
    if (size == 0) {
      shutdown(f->to, SHUT_WR);
      f->sent_all = true;
      pop(f);
      break;
    }
    if (struck(f, FLIP)) {
      c->bytes[c->sent] ^= 0x10;
      f->fault.kind = NONE;
    }
    if (struck(f, TRICKLE)) {
      size = 1;
      c->due = microseconds() + TRICKLE_MICROSECONDS;
    } else if (f->fault.kind != NONE && size > f->fault.after) {
      size = f->fault.after;
    }
    ssize_t sent = send(f->to, c->bytes + c->sent, size, MSG_NOSIGNAL);
    if (sent < 0) return f->blocked = errno == EAGAIN;
    if (f->fault.after) f->fault.after -= sent;
    bytes[way] += sent;
    f->trip = c->trip;
    if (way == DOWN && f->trip > round_trips) round_trips = f->trip;
    c->sent += sent;
    if (c->sent == c->size) pop(f);
  }
  return true;
}

static void reset_counts(void) {
  round_trips = 0;
  bytes[UP] = bytes[DOWN] = accepted = 0;
  for (size_t i = 0; i < link_count; i++) {
    for (int way = UP; way <= DOWN; way++) {
      links[i][way].trip = 0;
      for (chunk *c = links[i][way].first; c; c = c->next) c->trip = 0;
    }
  }
}

static void set_fault(const char *direction, fault value) {
  for (int way = UP; way <= DOWN; way++) {
    if (strcmp(direction, way == UP ? "down" : "up") == 0) continue;
    faults[way] = value;
    for (size_t i = 0; i < link_count; i++) links[i][way].fault = value;
  }
}

static void obey(void) {
  static const char *const fault_names[] = {"heal", "cut", "stall", "trickle", "flip"};
  char line[80];
  if (!fgets(line, sizeof line, stdin)) exit(0);
  const char *word = strtok(line, " "), *direction = strtok(NULL, " "), *rest = strtok(NULL, " ");
  if (!word || !direction || !rest) errx(1, "an order has three words");
  double number = strtod(rest, NULL);

  if (strcmp(word, "latency") == 0) delay = (long long)(number * 1000 / 2);
  if (strcmp(word, "reset") == 0) reset_counts();
  while (strcmp(word, "drop") == 0 && link_count) drop(0);
  for (enum fault_kind kind = NONE; kind <= FLIP; kind++)
    if (strcmp(word, fault_names[kind]) == 0) set_fault(direction, (fault){kind, (size_t)number});
  dprintf(STDOUT_FILENO, "round_trips=%ld up=%zu down=%zu connections=%zu open=%zu\n", round_trips,
          bytes[UP], bytes[DOWN], accepted, link_count);
}

/* Fills in two entries for each flow, and returns the microseconds until a chunk is due. */
static long long watch(struct pollfd *fds) {
  long long now = microseconds(), wait = 60 * 1000000LL;
  for (size_t i = 0; i < link_count * 2; i++) {
    flow *f = &links[i / 2][i % 2];
    bool reading = !f->read_all && f->queued < MAX_QUEUED;
    fds[i * 2] = (struct pollfd){.fd = reading ? f->from : -1, .events = POLLIN};
    fds[i * 2 + 1] = (struct pollfd){.fd = f->blocked ? f->to : -1, .events = POLLOUT};
    if (can_send(f) && f->first->due - now < wait) wait = f->first->due - now;
  }
  return wait < 0 ? 0 : wait;
}

static void serve(const struct pollfd *fds) {
  for (size_t i = link_count; i-- > 0;) {
    flow *link = links[i];
    for (int way = UP; way <= DOWN; way++) {
      const struct pollfd *pair = &fds[(i * 2 + way) * 2];
      if (pair[0].revents) receive(link, way);
      if (pair[1].revents) link[way].blocked = false;
    }
    bool whole = deliver(&link[UP], UP) && deliver(&link[DOWN], DOWN);
    if (!whole || (link[UP].sent_all && link[DOWN].sent_all)) drop(i);
  }
}

int main(int argc, char **argv) {
  if (argc != 3) errx(2, "usage: relay PORT SERVER_PORT");
  struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(strtol(argv[1], NULL, 10))};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (struct sockaddr *)&any, sizeof any) < 0 || listen(listener, SOMAXCONN) < 0)
    err(1, "port %s", argv[1]);

  prctl(PR_SET_TIMERSLACK, 1); /* Or each round trip would be 0.1 ms longer than ordered. */
  static struct pollfd fds[2 + MAX_LINKS * 4];
  fds[0] = (struct pollfd){.fd = STDIN_FILENO, .events = POLLIN};
  fds[1] = (struct pollfd){.fd = listener, .events = POLLIN};
  for (;;) {
    long long wait = watch(fds + 2);
    struct timespec timeout = {wait / 1000000, wait % 1000000 * 1000};
    if (ppoll(fds, 2 + link_count * 4, &timeout, NULL) < 0) err(1, "ppoll");
    serve(fds + 2);
    if (fds[1].revents) add_link(listener, (int)strtol(argv[2], NULL, 10));
    if (fds[0].revents) obey();
  }
}
