#include "cli/commands.h"

int main(int count, char** words) {
  using namespace rewarp::cli;
  const std::vector<Command> commands = {
      runCommand(),
  };
  return dispatch(commands, {words + 1, words + count});
}
