// Before version 13, libstdc++ gives a path's string() in UTF-8, but makes a path from a string with the "C"
// locale's converter, which reads Latin-1. The linker takes these members of that converter in place of the
// library's.

#include <codecvt>
#include <locale>

#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE < 13

namespace {
using Converter = std::codecvt<wchar_t, char, std::mbstate_t>;
using Utf8 = std::codecvt_utf8_utf16<wchar_t>;
}  // namespace

Converter::result Converter::do_in(state_type& state, const char* from, const char* from_end,
                                   const char*& from_next, wchar_t* to, wchar_t* to_end,
                                   wchar_t*& to_next) const {
  return Utf8().in(state, from, from_end, from_next, to, to_end, to_next);
}

Converter::result Converter::do_out(state_type& state, const wchar_t* from, const wchar_t* from_end,
                                    const wchar_t*& from_next, char* to, char* to_end, char*& to_next) const {
  return Utf8().out(state, from, from_end, from_next, to, to_end, to_next);
}

int Converter::do_length(state_type& state, const char* from, const char* end, size_t most) const {
  return Utf8().length(state, from, end, most);
}

int Converter::do_encoding() const noexcept { return 0; }
int Converter::do_max_length() const noexcept { return 4; }

#endif
