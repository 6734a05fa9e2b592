#include "grammar/string_formats.h"

#include <map>

#include "base/error.h"

namespace norma::grammar {
namespace {

std::string date_pattern() {
  const std::string day =
      R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  return R"(((?!0000)\d{4}-()" + day + R"()|(\d\d)" + fourth + "|" + fourth + "00)-02-29)";
}

std::string duration_pattern() {
  const std::string n = R"(\d{1,9})";
  const std::string time = fmt::format("T({0}H({0}M({0}S)?)?|{0}M({0}S)?|{0}S)", n);
  return fmt::format("P(({0}Y({0}M({0}D)?)?|{0}M({0}D)?|{0}D)({1})?|{1}|{0}W)", n, time);
}

/// "::" stands for one or more of the eight groups.
std::string ipv6_pattern(const std::string& ipv4) {
  const std::string group = "[0-9a-fA-F]{1,4}";
  std::string pattern = fmt::format("({0}:){{6}}({0}:{0}|{1})", group, ipv4);
  for (int before = 0; before <= 7; ++before) {
    const int after = 7 - before;
    pattern += before == 0 ? "|::" : fmt::format("|({}:){{{}}}:", group, before);
    if (after >= 1) pattern += fmt::format("(({0}:){{0,{1}}}{0}", group, after - 1);
    if (after >= 2) pattern += fmt::format("|({}:){{0,{}}}{}", group, after - 2, ipv4);
    if (after >= 1) pattern += ")?";
  }
  return pattern;
}

std::map<std::string_view, std::string> make_format_patterns() {
  const std::string hours_and_minutes = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = hours_and_minutes + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + hours_and_minutes + ")";
  const std::string ipv4 = fmt::format(R"(({0}\.){{3}}{0})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))");
  // These lengths keep a name within 253 characters. Labels such as "xn--..." have rules of their own.
  const std::string label = "(?![^.]{2}--)[a-zA-Z0-9]([a-zA-Z0-9-]{0,39}[a-zA-Z0-9])?";
  const std::string hostname = fmt::format(R"({0}(\.{0}){{0,5}})", label);
  const std::string email = fmt::format(R"({0}+(\.{0}+)*@{1})", R"([\w!#$%&'*+/=?^`{|}~-])", hostname);

  const auto uri_character = [](std::string_view extra) {
    return fmt::format(R"(([\w.~!$&'()*+,;={}-]|%[0-9a-fA-F]{{2}}))", extra);
  };
  const std::string path = uri_character(":@/") + "*";
  const std::string authority =
      fmt::format(R"(//({}*@)?{}*(:\d*)?(/{})?)", uri_character(":"), uri_character(""), path);
  const std::string ending = fmt::format(R"((\?{0}*)?(#{0}*)?)", uri_character(":@/?"));
  const std::string uri = fmt::format("[a-zA-Z][a-zA-Z0-9+.-]*:({}|(?!//){}){}", authority, path, ending);
  const std::string reference =
      fmt::format("{}|({}|(?!//){}*(/{})?){}", uri, authority, uri_character("@"), path, ending);
  const std::string pointer = "(/([^/~]|~[01])*)*";

  return {{"date", date_pattern()},
          {"time", time},
          {"date-time", date_pattern() + "T" + time},
          {"duration", duration_pattern()},
          {"email", email},
          {"idn-email", email},
          {"hostname", hostname},
          {"idn-hostname", hostname},
          {"ipv4", ipv4},
          {"ipv6", ipv6_pattern(ipv4)},
          {"uri", uri},
          {"iri", uri},
          {"uri-reference", reference},
          {"iri-reference", reference},
          {"uri-template", R"(([\w!#$&()*+,./:;=?@\[\]~-]|%[0-9a-fA-F]{2}|\{[+#./;?&]?\w+\*?(,\w+\*?)*\})*)"},
          {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"},
          {"json-pointer", pointer},
          {"relative-json-pointer", R"((0|[1-9]\d*)(#|)" + pointer + ")"}};
}

}  // namespace

std::optional<std::string> format_pattern(std::string_view name) {
  static const auto patterns = make_format_patterns();
  if (name == "regex") fail("the format 'regex' cannot be enforced");
  const auto found = patterns.find(name);
  return found == patterns.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace norma::grammar
