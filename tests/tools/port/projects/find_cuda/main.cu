#include <cstdio>

unsigned triangleNumber();

int main() { std::puts(triangleNumber() == EXPECTED ? "PASS" : "FAIL"); }
