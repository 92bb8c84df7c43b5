#!/usr/bin/env bash
# Two ranks write a checkpoint, and a second run has to get each rank's own file back.
set -euo pipefail
cat >restart.c <<'END'
#include <mpi.h>
#include <scr.h>
#include <stdio.h>
int main(void) {
  int rank, has_checkpoint = 0, saved = -1;
  char name[SCR_MAX_FILENAME], file[SCR_MAX_FILENAME], path[SCR_MAX_FILENAME];
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  sprintf(file, "state/rank-%d", rank);
  if (SCR_Init() != SCR_SUCCESS) return 1;
  SCR_Have_restart(&has_checkpoint, name);
  if (has_checkpoint) SCR_Start_restart(name);
  else SCR_Start_output("state", SCR_FLAG_CHECKPOINT);
  SCR_Route_file(file, path);
  FILE *state = fopen(path, has_checkpoint ? "r" : "w");
  if (!state) return 1;
  int is_valid = has_checkpoint ? fscanf(state, "%d", &saved) == 1 : fprintf(state, "%d", rank) > 0;
  fclose(state);
  if (has_checkpoint) SCR_Complete_restart(is_valid);
  else SCR_Complete_output(is_valid);
  if (saved == rank) puts("restarted");
  SCR_Finalize();
  return MPI_Finalize();
}
END
$MPICC restart.c -lscr -o restart
export SCR_USER_NAME=check SCR_JOB_ID=1 SCR_CACHE_BASE=$PWD SCR_CNTL_BASE=$PWD
$MPIRUN ./restart
# The first run has left a note that the job is complete, which would end the second at once.
rm -f .scr/halt.scr
[ "$($MPIRUN ./restart | grep -c restarted)" = 2 ]
