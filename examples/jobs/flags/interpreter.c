// A stack machine's dispatch loop.
#include <stdint.h>
#include <stdio.h>

enum opcode { PUSH, LOAD, STORE, ADD, MULTIPLY, XOR, SHIFT, DUPLICATE, LOOP, HALT };

uint32_t interpret(const uint8_t *code, uint32_t *variables) {
  uint32_t stack[16], *top = stack;
  for (const uint8_t *next = code;;) {
    switch (*next++) {
      case PUSH: *++top = *next++; break;
      case LOAD: *++top = variables[*next++]; break;
      case STORE: variables[*next++] = *top--; break;
      case ADD: top--, top[0] += top[1]; break;
      case MULTIPLY: top--, top[0] *= top[1]; break;
      case XOR: top--, top[0] ^= top[1]; break;
      case SHIFT: *top >>= *next++; break;
      case DUPLICATE: top++, top[0] = top[-1]; break;
      case LOOP: next = --variables[*next] ? code : next + 1; break;
      default: return variables[1];
    }
  }
}

uint8_t scramble[] = {LOAD, 1, PUSH, 33, MULTIPLY, LOAD, 0, ADD, DUPLICATE, SHIFT, 7, XOR, STORE, 1, LOOP, 0, HALT};

int main(void) {
  uint32_t variables[] = {400000, 1};
  printf("%u\n", interpret(scramble, variables));
}
