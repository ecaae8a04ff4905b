// Runs two commands in one sandbox, under the policy in a file. It needs root.
#include <postern/driver.hpp>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) throw postern::Refused("usage: use_postern POLICY");
  const auto driver = postern::make_local_driver();
  driver->start({.tier = postern::Tier::l2, .policy = postern::PolicyText::from_file(argv[1])});
  driver->write_file("words", "in a sandbox\n");
  const postern::Exit exit = driver->run({.command = {"sh", "-c", "tr a-z A-Z <words >loud"}});
  std::cout << "status " << exit.status << ": " << driver->read_file("loud");
  std::cout << driver->close().run_record;
  return 0;
} catch (const postern::Refused& error) {
  std::cerr << "refused: " << error.what() << '\n';
  return 3;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
