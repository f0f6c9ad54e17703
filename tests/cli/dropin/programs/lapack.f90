! Solves a system by LU, then by Cholesky of its normal equations, and prints both solutions.
program lapack
  implicit none
  integer, parameter :: n = 150
  double precision :: a(n, n), normal(n, n), b(n), x(n)
  integer :: pivots(n), info, i, j

  do j = 1, n
    b(j) = cos(dble(j))
    do i = 1, n
      a(i, j) = sin(dble(i * i + 3 * i * j + j)) + merge(20d0, 0d0, i == j)
    end do
  end do
  call dgemm('T', 'N', n, n, n, 1d0, a, n, a, n, 0d0, normal, n)
  call dgemm('T', 'N', n, 1, n, 1d0, a, n, b, n, 0d0, x, n)
  call dposv('L', n, 1, normal, n, x, n, info)
  if (info /= 0) error stop 'dposv'
  call dgesv(n, 1, a, n, pivots, b, n, info)
  if (info /= 0) error stop 'dgesv'
  print '(es24.16)', b, x
end program
