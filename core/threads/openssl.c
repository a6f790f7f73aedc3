/* `os.exit` does not wait for workers, and OpenSSL's exit handler would free what they are using.
 * Only the first use of OpenSSL can leave that handler out, so this runs as the core is loaded. */
#include <openssl/crypto.h>

__attribute__((constructor)) static void keep_openssl_at_exit(void) {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}
