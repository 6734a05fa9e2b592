#include "base/os/certificates.h"

#include "base/os/windows/win32.h"

#define SECURITY_WIN32
#include <schannel.h>
#include <security.h>
#include <wincrypt.h>

namespace norma::os {

bool system_trusts(void* schannel_context, const std::string& host) {
  const CERT_CONTEXT* certificate = nullptr;
  if (::QueryContextAttributesW(static_cast<CtxtHandle*>(schannel_context), SECPKG_ATTR_REMOTE_CERT_CONTEXT,
                                &certificate) != SEC_E_OK)
    return false;

  char for_servers[] = szOID_PKIX_KP_SERVER_AUTH;
  char* uses[] = {for_servers};
  CERT_CHAIN_PARA wanted{.cbSize = sizeof wanted, .RequestedUsage = {USAGE_MATCH_TYPE_AND, {1, uses}}};
  const CERT_CHAIN_CONTEXT* chain = nullptr;
  const BOOL has_chain = ::CertGetCertificateChain(nullptr, certificate, nullptr, certificate->hCertStore,
                                                   &wanted, 0, nullptr, &chain);
  ::CertFreeCertificateContext(certificate);
  if (!has_chain) return false;

  std::wstring name = to_utf16(host);
  SSL_EXTRA_CERT_CHAIN_POLICY_PARA server{};
  server.cbSize = sizeof server;
  server.dwAuthType = AUTHTYPE_SERVER;
  server.pwszServerName = name.data();
  CERT_CHAIN_POLICY_PARA policy{sizeof policy, 0, &server};
  CERT_CHAIN_POLICY_STATUS verdict{.cbSize = sizeof verdict};
  const BOOL is_checked = ::CertVerifyCertificateChainPolicy(CERT_CHAIN_POLICY_SSL, chain, &policy, &verdict);
  ::CertFreeCertificateChain(chain);
  return is_checked && verdict.dwError == 0;
}

}  // namespace norma::os
