// Calls whose result depends on the order of their arguments.
#include <cstdio>
#include <random>
#include <vector>

struct Point {
  int x, y;
  Point(int first, int second) : x(first), y(second) {}
};

struct Counter {
  int count = 0;
  int next() { return ++count; }
  int peek() const { return count; }
  int operator()() { return count += 10; }
  Point point() { return Point(next(), next()); }
};

inline int calls = 0;
inline int countCall() { return ++calls; }
inline int countThroughAnother() { return 2 * countCall(); }
inline int serial() {
  static int last = 0;
  return ++last;
}
inline int step(unsigned* seed) { return (*seed = *seed * 69069 + 1) >> 20; }
inline int& nextOf(int* slots) {
  static int next = 0;
  return slots[next++];
}
inline int twice(int& value) { return value *= 2; }
inline void show(int a, int b, int c = 0) { std::printf("%d %d %d\n", a, b, c); }
#define DRAW (rand() % 100)
#define SHOW_DRAWS() show(DRAW, DRAW)

inline void showOrders() {
  SHOW_DRAWS();
  std::mt19937 engine(1);
  std::uniform_int_distribution<int> digits(0, 999);
  show(digits(engine), 5, digits(engine));
  const Point drawn(engine() % 1000, engine() % 1000);
  show(drawn.x, drawn.y);

  Counter counter;
  show(counter.next(), counter.peek(), counter.next());
  show(counter(), counter());
  std::vector<Point> points = {counter.point()};
  points.emplace_back(serial(), serial());
  for (const Point& point : points) show(point.x, point.y);

  show(calls, countThroughAnother(), countCall());
  unsigned seed = 7;
  show(step(&seed), step(&seed));
  int value = 3, at = 0;
  show(value, twice(value), value + 1);
  const int table[] = {4, 5, 6, 7, 8};
  show(table[at++], table[at++], table[at++]);
  const auto take = [&] { return table[at++]; };
  show(take(), take());

  int slots[] = {1, 2, 3};
  std::swap(nextOf(slots), nextOf(slots));
  show(slots[0], slots[1], slots[2]);
}
