// An ordinary program, for the row that runs a WASI command: it upper-cases stdin.
#include <unistd.h>

int main(void) {
  char buffer[4096];
  for (ssize_t length; (length = read(STDIN_FILENO, buffer, sizeof buffer)) > 0;) {
    for (ssize_t i = 0; i < length; i++) {
      if (buffer[i] >= 'a' && buffer[i] <= 'z') {
        buffer[i] -= 'a' - 'A';
      }
    }
    if (write(STDOUT_FILENO, buffer, length) != length) {
      return 1;
    }
  }
  return 0;
}
