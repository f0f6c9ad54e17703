// Gravity between all pairs of bodies.
#include <math.h>
#include <stdio.h>

#include "random.h"

enum { BODIES = 128, STEPS = 80 };
struct body {
  double position[3], velocity[3];
};
static struct body cluster[BODIES];

void accelerate(struct body *bodies, int count) {
  for (int i = 0; i < count; i++)
    for (int j = 0; j < count; j++) {
      double offset[3], squared = 0.01;
      for (int axis = 0; axis < 3; axis++) {
        offset[axis] = bodies[j].position[axis] - bodies[i].position[axis];
        squared += offset[axis] * offset[axis];
      }
      const double pull = 1e-3 / (squared * sqrt(squared));
      for (int axis = 0; axis < 3; axis++) bodies[i].velocity[axis] += pull * offset[axis];
    }
}

int main(void) {
  for (int i = 0; i < BODIES; i++)
    for (int axis = 0; axis < 3; axis++) cluster[i].position[axis] = next_random() % 1000 / 100.0;
  for (int step = 0; step < STEPS; step++) {
    accelerate(cluster, BODIES);
    for (int i = 0; i < BODIES; i++)
      for (int axis = 0; axis < 3; axis++) cluster[i].position[axis] += cluster[i].velocity[axis];
  }
  printf("%.17g %.17g\n", cluster[0].position[0], cluster[BODIES - 1].position[2]);
}
