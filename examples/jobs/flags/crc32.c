// CRC-32, one bit at a time.
#include <stdio.h>

#include "random.h"

enum { BYTES = 4096, PACKETS = 150 };
static uint8_t packet[BYTES];

uint32_t checksum(const uint8_t *bytes, int length) {
  uint32_t crc = ~0u;
  for (int i = 0; i < length; i++) {
    crc ^= bytes[i];
    for (int bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xEDB88320u : crc >> 1;
  }
  return ~crc;
}

int main(void) {
  for (int i = 0; i < BYTES; i++) packet[i] = (uint8_t)next_random();
  uint32_t crc = 0;
  for (int count = 0; count < PACKETS; count++) {
    packet[count] = (uint8_t)crc;
    crc = checksum(packet, BYTES);
  }
  printf("%08x\n", crc);
}
