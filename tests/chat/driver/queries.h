#pragma once

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace norma {

/// A driver's main(): answers each line of JSON on standard input with one line of JSON.
template <class Driver>
int answer_queries() try {
  using Json = nlohmann::ordered_json;
  Driver driver;
  for (std::string line; std::getline(std::cin, line);) {
    Json answer;
    try {
      answer = driver.answer(Json::parse(line));
    } catch (const Error& error) {
      answer = {{"error", error.what()}};
    }
    std::cout << answer.dump() << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

}  // namespace norma
