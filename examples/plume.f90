! A simulation in Fortran that trains a surrogate of itself as it runs.
!
!     mpirun -np 4 plume [FLAGS, such as --amp bf16 or --out FOLDER]
!
! A current carries warm water past an island. The ranks share an ensemble of such runs, each with its own current. From
! the temperature and the current, a U-Net learns the temperature one time step later. The island has none.
program plume
  use, intrinsic :: ieee_arithmetic, only: ieee_quiet_nan, ieee_value
  use, intrinsic :: iso_fortran_env, only: real64
  use mpi_f08
  use ringfuse
  implicit none

  integer, parameter :: nx = 16, ny = 8, members = 5, last_step = 80
  real(real64), parameter :: ambient = 285  ! In kelvin.
  integer, parameter :: temperature = 1, current = 2

  real(real64), allocatable :: u(:, :, :, :)  ! (x, y, variable, member), with a halo cell on each side.
  real(real64), allocatable :: next(:, :, :, :), predicted(:, :, :, :)
  real(real64) :: errors(2)
  type(ringfuse_trainer) :: trainer
  type(ringfuse_step_result) :: latest
  integer :: granted, rank, ranks, first, own, step, member

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, granted)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  first = rank*members/ranks
  own = (rank + 1)*members/ranks - first
  allocate (u(0:nx + 1, 0:ny + 1, 2, own), source=ambient)
  allocate (next(nx, ny, 1, own), predicted(nx, ny, 1, own))
  do member = 1, own
    u(:, :, current, member) = 0.1_real64*(first + member)
  end do

  ! With the usual size of each variable, the model sees values near 1 and the program keeps its own units.
  call trainer%create(MPI_COMM_WORLD, "--model unet --width 8 --depth 2 --lr 0.01 --steps 80 --mean 285,0.3 "// &
                      "--std 3,0.15 --target-mean 285 --target-std 3 "//arguments(), &
                      input_shape=[nx, ny, 2], output_shape=[nx, ny, 1], channels=ringfuse_channels_last)

  do step = 1, last_step
    call advance(step)
    if (step <= trainer%steps()) cycle  ! With --out, training resumes from its newest checkpoint.
    call trainer%step(u(1:nx, 1:ny, :, :), without_island(next))
    if (mod(step, 20) /= 0) cycle
    call trainer%result(latest)
    if (rank == 0) print "(a, i0, a, es12.5)", "step ", step, ": loss", latest%loss
  end do

  call advance(last_step + 1)
  call trainer%predict(u(1:nx, 1:ny, :, :), predicted)
  errors = [squared_error(predicted), squared_error(u(1:nx, 1:ny, temperature:temperature, :))]
  call MPI_Allreduce(MPI_IN_PLACE, errors, 2, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
  if (rank == 0) print "(a, f8.5, a, f8.5, a)", "the surrogate is off by", sqrt(errors(1)), &
    " K, and the last temperature by", sqrt(errors(2)), " K"

  call trainer%finish()
  call MPI_Finalize()
  deallocate (u, next, predicted)

contains

  ! Moves on to `next`, adds a pattern of heat, and works out the new `next`: upwind advection, and diffusion.
  subroutine advance(time)
    integer, intent(in) :: time
    integer :: x, y, m
    if (time > 1) u(1:nx, 1:ny, temperature, :) = next(:, :, 1, :)
    do m = 1, own
      associate (t => u(1:nx, 1:ny, temperature, m))
        do concurrent(x=1:nx, y=1:ny)
          t(x, y) = t(x, y) + 4*sin(real(x*(time + first + m) + y*y*time, real64))
        end do
      end associate
      do concurrent(x=1:nx, y=1:ny)
        next(x, y, 1, m) = u(x, y, temperature, m) &
          - u(x, y, current, m)*(u(x, y, temperature, m) - u(x - 1, y, temperature, m)) &
          + 0.1_real64*(u(x - 1, y, temperature, m) + u(x + 1, y, temperature, m) + u(x, y - 1, temperature, m) &
                        + u(x, y + 1, temperature, m) - 4*u(x, y, temperature, m))
      end do
    end do
    next(7:9, 4:5, :, :) = ambient
  end subroutine

  ! A target of NaN is missing, and counts in neither the loss nor the gradients.
  function without_island(field) result(masked)
    real(real64), intent(in) :: field(:, :, :, :)
    real(real64), allocatable :: masked(:, :, :, :)
    masked = field
    masked(7:9, 4:5, :, :) = ieee_value(ambient, ieee_quiet_nan)
  end function

  ! This rank's part of the mean over the water.
  real(real64) function squared_error(field)
    real(real64), intent(in) :: field(:, :, :, :)
    squared_error = (sum((field - next)**2) - sum((field(7:9, 4:5, :, :) - ambient)**2))/((nx*ny - 6)*members)
  end function

  ! The command line's arguments, each in quotes.
  function arguments() result(text)
    character(:), allocatable :: text
    character(4096) :: word
    integer :: place
    text = ""
    do place = 1, command_argument_count()
      call get_command_argument(place, word)
      text = text//' "'//trim(word)//'"'
    end do
  end function

end program
