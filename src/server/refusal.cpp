#include "server/refusal.h"

namespace norma::server {

Refusal current_refusal() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const FieldError& error) {
    return {400, error.what(), error.field};
  } catch (const QueueFull& error) {
    return {429, error.what()};
  } catch (const Interrupted&) {
    return {499, "the client hung up"};
  } catch (const Error& error) {
    return {400, error.what()};
  } catch (const std::bad_alloc&) {
    return {503, "out of memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

}  // namespace norma::server
