! Uses the Fortran module. test_fortran.py checks what it prints and saves.
! Usage: fortran_program fields|labels|arrays|endings|stop FOLDER
module scenarios
  use, intrinsic :: ieee_arithmetic, only: ieee_quiet_nan, ieee_value
  use, intrinsic :: iso_fortran_env, only: output_unit, real32, real64
  use ringfuse
  implicit none

  character(*), parameter :: sgd = "--model mlp --device cpu --amp fp32 --optimizer sgd --lr 0.001 --weight-decay 0 "
  integer :: rank, ranks, stat
  character(4096) :: folder, message

contains

  ! As in surrogate.py.
  elemental real(real64) function value_of(sample, stride, place)
    integer, intent(in) :: sample, stride, place
    value_of = (mod((sample + 1)*(stride + 4*place), 31) - 15)/16.0_real64
  end function

  ! In even steps the last rank has all samples.
  subroutine share(step, first, count)
    integer, intent(in) :: step
    integer, intent(out) :: first, count
    integer :: all
    all = mod(5*step, 11)
    first = merge(rank*all/ranks, 0, mod(step, 2) == 1)
    count = merge((rank + 1)*all/ranks - first, merge(all, 0, rank == ranks - 1), mod(step, 2) == 1)
    first = 10*step + first
  end subroutine

  subroutine say()
    print "(a, i0, 1x, a)", "stat ", stat, trim(message)
    flush (output_unit)
  end subroutine

  ! u(x, y, variable, sample) with a halo, in double precision, over a communicator of mpi_f08.
  subroutine fields()
    use mpi_f08, only: MPI_COMM_WORLD
    type(ringfuse_trainer) :: trainer
    type(ringfuse_step_result) :: latest
    real(real64), allocatable :: u(:, :, :, :), v(:, :, :, :), spoilt(:, :, :, :)
    integer :: step, first, count, own, place

    call trainer%create(MPI_COMM_WORLD, sgd, [3, 2, 2], [3, 2, 2], stat=stat, errmsg=message)
    call say()
    if (ranks > 1) then
      call trainer%create(MPI_COMM_WORLD, sgd, [3, 2 + rank/2, 2], [1], channels=ringfuse_channels_last, stat=stat, errmsg=message)
      call say()
    end if
    call trainer%create(MPI_COMM_WORLD, sgd//"--mean 280,0 --std 16,1 --target-mean 1e9,0 --target-std 1,4", &
                        input_shape=[3, 2, 2], output_shape=[3, 2, 2], channels=ringfuse_channels_last)
    call trainer%create(MPI_COMM_WORLD, sgd, [3], [2], stat=stat, errmsg=message)
    call say()
    call trainer%save(trim(folder)//"/first.safetensors   ")
    do step = 1, 3
      call share(step, first, count)
      allocate (u(0:4, 0:3, 2, count), v(3, 2, 4, count), source=ieee_value(0.0_real64, ieee_quiet_nan))
      do own = 1, count
        u(1:3, 1:2, :, own) = reshape(value_of(first + own - 1, 3, [(place, place=0, 11)]), [3, 2, 2])
        v(:, :, ::2, own) = reshape(value_of(first + own - 1, 5, [(place, place=0, 11)]), [3, 2, 2])
        if (mod(first + own - 1, 3) == 0) v(2, 1, 1, own) = u(0, 0, 1, own)
      end do
      u(:, :, 1, :) = 280 + 16*u(:, :, 1, :)
      v(:, :, 1, :) = 1e9_real64 + v(:, :, 1, :)
      v(:, :, 3, :) = 4*v(:, :, 3, :)
      if (step == 2) then
        call trainer%step(u(:, 1:2, :, :), v(:, :, ::2, :), stat, message)
        call say()
        allocate (spoilt(3, 2, 2, count), source=u(1:3, 1:2, :, :))
        if (count > 0) spoilt(3, 1, 2, 4) = u(0, 0, 1, 1)
        call trainer%step(spoilt, v(:, :, ::2, :), stat, message)
        call say()
      end if
      call pass_on(u(1:3, 1:2, :, :), v(:, :, ::2, :))
      if (step == 3) then
        call trainer%predict(u(1:3, 1:2, :, :), v(:, :, ::2, :))
        call trainer%predict(u(1:3, 1:2, :, count), v(:, :, 2::2, count))
        do own = 1, count
          print "(a, i0, 12es25.17)", "predicted ", first + own - 1, v(:, :, ::2, own)
        end do
        print "(a, i0, 12es25.17)", "predicted ", first + count - 1, v(:, :, 2::2, count)
      end if
      deallocate (u, v)
    end do
    call trainer%save(trim(folder)//"/last.safetensors")
    call trainer%result(latest)
    print "(a, i0, es17.9)", "result ", latest%step, latest%loss
    call trainer%finish()
    call trainer%result(latest, stat, message)
    call say()

  contains

    ! Only at run time is it known that these have gaps.
    subroutine pass_on(inputs, targets)
      real(real64), intent(in) :: inputs(:, :, :, :), targets(:, :, :, :)
      call trainer%step(inputs, targets)
    end subroutine
  end subroutine

  ! u(variable, x, y, sample) in single precision, over a communicator of `use mpi`. It resumes after each step.
  subroutine labels()
    use mpi, only: MPI_COMM_WORLD
    type(ringfuse_trainer) :: trainer
    real(real32) :: u(2, 3, 2, 11), logits(3)
    integer :: classes(11), step, first, count, own, place

    do step = 1, 2
      call trainer%create(MPI_COMM_WORLD, sgd//"--no-tensorboard --out '"//trim(folder)//"/a run'", [2, 3, 2], classes=3, &
                          channels=ringfuse_channels_first, program_takes_lock=.true.)
      if (trainer%steps() /= step - 1) error stop "it has not resumed"
      if (step == 1) call trainer%save(trim(folder)//"/first.safetensors")
      call share(step, first, count)
      do own = 1, count
        u(:, :, :, own) = reshape(real(value_of(first + own - 1, 3, [(place, place=0, 11)]), real32), [2, 3, 2], order=[2, 3, 1])
        classes(own) = 1 + mod(first + own - 1, 3)
      end do
      if (step == 2) then
        call trainer%step(u(:, :, :, :count), classes(:count) - 1, stat, message)
        call say()
      end if
      call trainer%lock_mpi()
      call trainer%step(u(:, :, :, :count), classes(:count))
      call trainer%unlock_mpi()
      call trainer%checkpoint()
      if (step == 2) call trainer%save(trim(folder)//"/last.safetensors")
      if (step == 2 .and. count > 0) then
        call trainer%predict(u(:, :, :, 1), logits)
        print "(a, i0, 3es17.9)", "predicted ", first, logits
      end if
      call trainer%finish()
    end do
  end subroutine

  ! Each way of passing an array gives the predictions of its values. The compiler describes each in another way.
  subroutine arrays()
    use mpi_f08, only: MPI_COMM_WORLD
    type :: cell
      real(real32) :: other = 9, value
    end type
    type(ringfuse_trainer) :: trainer
    real(real32) :: x(3, 4), rows(4, 3), y(4), halo(0:4, -1:4)
    type(cell), target :: cells(3, 4)
    real(real32), pointer :: values(:, :)
    integer :: sample, place

    x = reshape([(real(value_of(sample, 3, [0, 1, 2]), real32), sample=0, 3)], [3, 4])
    rows = transpose(x)
    halo = 9
    halo(1:3, 0:3) = x
    cells%value = x
    values => cells%value
    call trainer%create(MPI_COMM_WORLD, sgd, [3], [1])
    call trainer%save(trim(folder)//"/first.safetensors")
    associate (inside => halo(1:3, 0:3))
      call trainer%predict(inside, y)
      call show()
    end associate
    call trainer%predict(transpose(rows), y)
    call show()
    call trainer%predict(x(:, [1, 2, 3, 4]), y)
    call show()
    call trainer%predict(x(:, 4:1:-1), y(4:1:-1))
    call show()
    call trainer%predict(values, cells(1, :)%other)
    y = cells(1, :)%other
    call show()
    do place = 1, 4
      call trainer%predict(x(:, place), y(place))
    end do
    call show()
    place = 3
    call trainer%step(x(:, place:1), y(place:1) + 1)
    if (trainer%steps() /= 0) error stop "an empty section has trained"
    call trainer%finish()
    call pass_grids()

  contains

    subroutine show()
      print "(a, 4es17.9)", "predicted ", y
      y = 0
    end subroutine
  end subroutine

  ! Grids of one and of three dimensions, with gaps in each dimension and in both kinds.
  subroutine pass_grids()
    use mpi_f08, only: MPI_COMM_WORLD
    type(ringfuse_trainer) :: trainer
    real(real64) :: line(7, 3, 3), box(4, 3, 3, 3, 3), y(2)
    real(real32) :: line_32(7, 3, 3), box_32(4, 3, 3, 3, 3), y_32(2)
    integer :: sample, place

    line = 9
    box = 9
    line(2:, ::2, ::2) = reshape([(value_of(sample, 3, [(place, place=0, 11)]), sample=0, 1)], [6, 2, 2])
    box(2:, 2:, 2:, ::2, ::2) = reshape([(value_of(sample, 3, [(place, place=0, 23)]), sample=0, 1)], [3, 2, 2, 2, 2])
    line_32 = real(line, real32)
    box_32 = real(box, real32)

    call trainer%create(MPI_COMM_WORLD, sgd, [6, 2], [1], channels=ringfuse_channels_last)
    call trainer%save(trim(folder)//"/line.safetensors")
    call trainer%predict(line(2:, ::2, ::2), y)
    call trainer%predict(line_32(2:, ::2, ::2), y_32)
    print "(a, 4es17.9)", "line ", y, y_32
    call trainer%finish()

    call trainer%create(MPI_COMM_WORLD, sgd, [3, 2, 2, 2], [1], channels=ringfuse_channels_last)
    call trainer%save(trim(folder)//"/box.safetensors")
    call trainer%predict(box(2:, 2:, 2:, ::2, ::2), y)
    call trainer%predict(box_32(2:, 2:, 2:, ::2, ::2), y_32)
    print "(a, 4es17.9)", "box ", y, y_32
    call trainer%finish()
  end subroutine

  ! fp16 overflows on threads that the program has started with traps. Then --init takes the run, and finish comes late.
  subroutine endings()
    use mpi_f08, only: MPI_COMM_WORLD, MPI_Finalize
    type(ringfuse_trainer) :: trainer
    type(ringfuse_step_result) :: latest
    real(real32) :: x(3, 4100), y(4100)
    integer :: sample

    !$omp parallel do
    do sample = 1, size(y)
      x(:, sample) = real(value_of(sample - 1, 3, [0, 1, 2]), real32)
    end do
    y = 1000
    call trainer%create(MPI_COMM_WORLD, "--model mlp --device cpu --no-checkpoints --out "//trim(folder), [3], [1])
    call trainer%step(x(:, :64), y(:64))
    call trainer%result(latest)
    print "(a, i0)", "skipped ", latest%skipped_steps
    call trainer%predict(65000*sign(1.0_real32, x(:, :8)), y(:8), stat, message)
    call say()
    if (any(y < 1000 .or. y > 1000)) error stop "a refused call has written"
    call trainer%finish()

    call trainer%create(MPI_COMM_WORLD, "--device cpu --amp fp32 --init "//trim(folder), [3], [1])
    call trainer%predict(x, y)
    print "(a, *(es17.9))", "predicted ", y
    call MPI_Finalize()
    call trainer%finish(stat, message)
    call say()
    stop
  end subroutine

end module

program fortran_program
  use mpi_f08
  use scenarios
  implicit none
  character(8) :: scenario
  type(ringfuse_trainer) :: trainer
  integer :: granted

  call get_command_argument(1, scenario)
  call get_command_argument(2, folder)
  call MPI_Init_thread(merge(MPI_THREAD_SERIALIZED, MPI_THREAD_MULTIPLE, scenario == "labels"), granted)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  if (scenario == "fields") call fields()
  if (scenario == "labels") call labels()
  if (scenario == "arrays") call arrays()
  if (scenario == "endings") call endings()
  if (scenario == "stop") call trainer%create(MPI_COMM_WORLD, "--model mpl", [3], [1])
  call MPI_Finalize()
end program
