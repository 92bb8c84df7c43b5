! Solves 2x + y = 4 and x + 3y = 7, with one row on each rank.
program solve
  implicit none
  integer :: rank, ranks, grid, info, of_matrix(9), of_vector(9), pivots(2)
  double precision :: row(1, 2), right(1, 1)
  call blacs_pinfo(rank, ranks)
  call blacs_get(-1, 0, grid)
  call blacs_gridinit(grid, 'R', 2, 1)
  call descinit(of_matrix, 2, 2, 1, 1, 0, 0, grid, 1, info)
  call descinit(of_vector, 2, 1, 1, 1, 0, 0, grid, 1, info)
  row(1, :) = merge([2, 1], [1, 3], rank == 0)
  right = merge(4, 7, rank == 0)
  call pdgesv(2, 1, row, 1, 1, of_matrix, pivots, right, 1, 1, of_vector, info)
  call blacs_exit(0)
  if (info /= 0 .or. .not. abs(right(1, 1) - (rank + 1)) < 1d-12) error stop 'wrong solution'
end program
