! The Fortran interface to ringfuse's Trainer: trains or runs a built-in model inside an MPI program. Each rank brings
! the samples that it has, and the step is that of one process with all of them.
!
! Compile this file with your own compiler, and link with -lringfuse-trainer. It needs Fortran 2018.
!
! All ranks call the collective procedures in the same order. Each subroutine takes an optional `stat` and `errmsg`, as
! ALLOCATE does: without `stat`, an error is printed and stops the program. A mistake in one rank's arguments gives all
! of them ringfuse_refused, and they may go on. After ringfuse_failed, call MPI_Abort.
module ringfuse
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: compiler_version, error_unit
  implicit none
  private

  integer, parameter, public :: ringfuse_ok = 0, ringfuse_refused = 1, ringfuse_failed = 3

  ! Which dimension of a sample has the variables: u(variables, nx, ny), u(nx, ny, variables) or u(nx, ny).
  integer, parameter, public :: ringfuse_channels_first = 1, ringfuse_channels_last = 2, ringfuse_channels_none = 3

  ! The latest step, the same on all ranks.
  type, public :: ringfuse_step_result
    integer(c_int64_t) :: step = 0           ! From 1; 0 before the first.
    integer(c_int64_t) :: skipped_steps = 0  ! So far, on overflow.
    real(c_double) :: loss = 0               ! The mean over all ranks' samples, or their known targets after scaling.
    real(c_double) :: gradient_norm = 0      ! NaN from a resumption until the next step.
    real(c_double) :: loss_scale = 1
  end type

  ! A handle, like MPI's: a copy refers to the same trainer.
  type, public :: ringfuse_trainer
    private
    type(c_ptr) :: handle = c_null_ptr
  contains
    generic :: create => create_with_handle, create_with_f08
    generic :: step => step_32, step_64, step_32_labels, step_64_labels
    generic :: predict => predict_32, predict_64
    procedure :: steps
    procedure :: result => get_result
    procedure :: save => save_weights
    procedure :: checkpoint
    procedure :: lock_mpi
    procedure :: unlock_mpi
    procedure :: finish
    procedure :: destroy
    procedure, private :: create_with_handle, create_with_f08
    procedure, private :: step_32, step_64, step_32_labels, step_64_labels, predict_32, predict_64
  end type

  ! BIND(C) types of the same name and components are one type. So this is mpi_f08's, and no MPI module is needed here.
  type, bind(c) :: MPI_Comm
    integer(c_int) :: MPI_VAL
  end type

  ! The rest mirrors <ringfuse/launch/trainer.h>.
  integer(c_int32_t), parameter :: type_fp32 = 1, type_fp64 = 6, type_int32 = 5, type_int64 = 9

  type, bind(c) :: c_options
    integer(c_size_t) :: size = 0
    type(c_ptr) :: input_shape = c_null_ptr, output_shape = c_null_ptr
    integer(c_int32_t) :: input_dimensions = 0, output_dimensions = 0
    integer(c_int64_t) :: classes = 0
    integer(c_int32_t) :: channels = 0, is_fortran = 1, program_takes_lock = 0, argument_count = 0
    type(c_ptr) :: flags = c_null_ptr, arguments = c_null_ptr
  end type

  type, bind(c) :: c_buffer
    type(c_ptr) :: data, shape, strides
    integer(c_int32_t) :: dimensions, type, gpu
  end type

  type, bind(c) :: c_result
    integer(c_size_t) :: size = 0
    integer(c_int64_t) :: step = 0, skipped_steps = 0
    real(c_double) :: loss = 0, gradient_norm = 0, loss_scale = 1
  end type

  integer, parameter :: max_rank = 5  ! Three dimensions of the grid, the variables and the samples.

  ! An array where it lies, with any gaps. It holds the shape and the strides that a c_buffer points to.
  type :: array_view
    type(c_ptr) :: data = c_null_ptr
    integer(c_int32_t) :: type = 0, dimensions = 0
    integer(c_int64_t) :: shape(15) = 0, strides(15) = 0
  end type

  abstract interface
    integer(c_int) function c_call(trainer) bind(c)
      import :: c_int, c_ptr
      type(c_ptr), value :: trainer
    end function

    integer(c_int) function c_call_with_arrays(trainer, inputs, others) bind(c)
      import :: c_buffer, c_int, c_ptr
      type(c_ptr), value :: trainer
      type(c_buffer), intent(in) :: inputs, others
    end function
  end interface

  procedure(c_call), bind(c, name="ringfuse_trainer_checkpoint") :: c_checkpoint
  procedure(c_call), bind(c, name="ringfuse_trainer_lock_mpi") :: c_lock_mpi
  procedure(c_call), bind(c, name="ringfuse_trainer_unlock_mpi") :: c_unlock_mpi
  procedure(c_call), bind(c, name="ringfuse_trainer_finish") :: c_finish
  procedure(c_call_with_arrays), bind(c, name="ringfuse_trainer_step") :: c_step
  procedure(c_call_with_arrays), bind(c, name="ringfuse_trainer_predict") :: c_predict

  interface
    type(c_ptr) function c_error() bind(c, name="ringfuse_trainer_error")
      import :: c_ptr
    end function

    integer(c_size_t) function c_length(text) bind(c, name="strlen")
      import :: c_ptr, c_size_t
      type(c_ptr), value :: text
    end function

    integer(c_int) function c_create(communicator, options, trainer) bind(c, name="ringfuse_trainer_create")
      import :: c_int, c_options, c_ptr
      integer(c_int), value :: communicator
      type(c_options), intent(in) :: options
      type(c_ptr), value :: trainer
    end function

    integer(c_int64_t) function c_steps(trainer) bind(c, name="ringfuse_trainer_steps")
      import :: c_int64_t, c_ptr
      type(c_ptr), value :: trainer
    end function

    integer(c_int) function c_get_result(trainer, latest) bind(c, name="ringfuse_trainer_result")
      import :: c_int, c_ptr, c_result
      type(c_ptr), value :: trainer
      type(c_result), intent(inout) :: latest
    end function

    integer(c_int) function c_save(trainer, path) bind(c, name="ringfuse_trainer_save")
      import :: c_char, c_int, c_ptr
      type(c_ptr), value :: trainer
      character(kind=c_char), intent(in) :: path(*)
    end function

    subroutine c_destroy(trainer) bind(c, name="ringfuse_trainer_destroy")
      import :: c_ptr
      type(c_ptr), value :: trainer
    end subroutine
  end interface

contains

  ! Collective. `flags` are those of `ringfuse train`, as in "--model unet --out 'my run'". The shapes are those of one
  ! sample; give `output_shape` for regression, or `classes`. `channels` is required if a shape has several dimensions.
  ! MPI must run with MPI_THREAD_MULTIPLE; or with MPI_THREAD_SERIALIZED, if the program holds lock_mpi during its own
  ! MPI calls and sets `program_takes_lock`.
  subroutine create_with_handle(self, comm, flags, input_shape, output_shape, classes, channels, program_takes_lock, &
                                stat, errmsg)
    class(ringfuse_trainer), intent(inout) :: self
    integer, intent(in) :: comm
    character(*), intent(in) :: flags
    integer, intent(in) :: input_shape(:)
    integer, intent(in), optional :: output_shape(:), classes, channels
    logical, intent(in), optional :: program_takes_lock
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_options) :: options
    type(c_ptr), target :: created
    integer(c_int64_t), allocatable, target :: lengths(:)
    character(kind=c_char), target :: text(len_trim(flags) + 1)
    integer(c_int) :: status

    options%size = c_sizeof(options)
    options%input_dimensions = size(input_shape, kind=c_int32_t)
    if (present(output_shape)) options%output_dimensions = size(output_shape, kind=c_int32_t)
    allocate (lengths(options%input_dimensions + options%output_dimensions + 1))  ! C_LOC needs an element.
    lengths(:size(input_shape)) = input_shape
    if (present(output_shape)) lengths(size(input_shape) + 1:size(lengths) - 1) = output_shape
    options%input_shape = c_loc(lengths(1))
    options%output_shape = c_loc(lengths(size(input_shape) + 1))
    if (present(classes)) options%classes = classes
    if (present(channels)) options%channels = int(channels, c_int32_t)
    if (present(program_takes_lock)) then
      if (program_takes_lock) options%program_takes_lock = 1
    end if
    text = transfer(trim(flags)//c_null_char, text)
    options%flags = c_loc(text)

    if (c_associated(self%handle)) then
      status = c_create(int(comm, c_int), options, c_null_ptr)  ! This has the other ranks refused too.
      call fail(status, "the trainer exists already. Call finish before you create it again", stat, errmsg)
    else
      created = c_null_ptr
      status = c_create(int(comm, c_int), options, c_loc(created))
      self%handle = created
      call report(status, stat, errmsg)
    end if
  end subroutine

  subroutine create_with_f08(self, comm, flags, input_shape, output_shape, classes, channels, program_takes_lock, &
                             stat, errmsg)
    class(ringfuse_trainer), intent(inout) :: self
    type(MPI_Comm), intent(in) :: comm
    character(*), intent(in) :: flags
    integer, intent(in) :: input_shape(:)
    integer, intent(in), optional :: output_shape(:), classes, channels
    logical, intent(in), optional :: program_takes_lock
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call create_with_handle(self, int(comm%MPI_VAL), flags, input_shape, output_shape, classes, channels, &
                            program_takes_lock, stat, errmsg)
  end subroutine

  ! Collective. The last dimension counts the samples, and may be 0, or left out for one sample. A target of NaN is
  ! missing. Labels count from 1.
  subroutine step_32(self, inputs, targets, stat, errmsg)
    class(ringfuse_trainer), intent(in) :: self
    real(c_float), intent(in), target :: inputs(..), targets(..)
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call pass_arrays(c_step, self, view_32(inputs), view_32(targets), stat, errmsg)
  end subroutine

  subroutine step_64(self, inputs, targets, stat, errmsg)
    class(ringfuse_trainer), intent(in) :: self
    real(c_double), intent(in), target :: inputs(..), targets(..)
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call pass_arrays(c_step, self, view_64(inputs), view_64(targets), stat, errmsg)
  end subroutine

  subroutine step_32_labels(self, inputs, labels, stat, errmsg)
    class(ringfuse_trainer), intent(in) :: self
    real(c_float), intent(in), target :: inputs(..)
    integer, intent(in), target :: labels(..)
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call pass_arrays(c_step, self, view_32(inputs), view_labels(labels), stat, errmsg)
  end subroutine

  subroutine step_64_labels(self, inputs, labels, stat, errmsg)
    class(ringfuse_trainer), intent(in) :: self
    real(c_double), intent(in), target :: inputs(..)
    integer, intent(in), target :: labels(..)
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call pass_arrays(c_step, self, view_64(inputs), view_labels(labels), stat, errmsg)
  end subroutine

  ! On this rank alone. Writes the targets in their own units, or the logits as (classes, samples).
  subroutine predict_32(self, inputs, outputs, stat, errmsg)
    class(ringfuse_trainer), intent(in) :: self
    real(c_float), intent(in), target :: inputs(..)
    real(c_float), intent(inout), target :: outputs(..)
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call pass_arrays(c_predict, self, view_32(inputs), view_32(outputs), stat, errmsg)
  end subroutine

  subroutine predict_64(self, inputs, outputs, stat, errmsg)
    class(ringfuse_trainer), intent(in) :: self
    real(c_double), intent(in), target :: inputs(..)
    real(c_double), intent(inout), target :: outputs(..)
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call pass_arrays(c_predict, self, view_64(inputs), view_64(outputs), stat, errmsg)
  end subroutine

  ! The steps that have trained, from the checkpoint's on after resuming; -1 if there is no trainer.
  integer(c_int64_t) function steps(self)
    class(ringfuse_trainer), intent(in) :: self
    steps = c_steps(self%handle)
  end function

  ! Collective. Waits for the latest step, and gives all ranks the same running statistics of batch norm.
  subroutine get_result(self, latest, stat, errmsg)
    class(ringfuse_trainer), intent(in) :: self
    type(ringfuse_step_result), intent(out) :: latest
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_result) :: found
    found%size = c_sizeof(found)
    call report(c_get_result(self%handle, found), stat, errmsg)
    latest = ringfuse_step_result(found%step, found%skipped_steps, found%loss, found%gradient_norm, found%loss_scale)
  end subroutine

  ! Collective. Writes the weights, for --init, `ringfuse predict` and PyTorch.
  subroutine save_weights(self, path, stat, errmsg)
    class(ringfuse_trainer), intent(in) :: self
    character(*), intent(in) :: path
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_save(self%handle, trim(path)//c_null_char), stat, errmsg)
  end subroutine

  ! Collective; needs --out. Saves a checkpoint of the latest step, and returns once it is on disk.
  subroutine checkpoint(self, stat, errmsg)
    class(ringfuse_trainer), intent(in) :: self
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_checkpoint(self%handle), stat, errmsg)
  end subroutine

  ! Keeps the trainer's threads out of MPI. Its other procedures release the lock, and take it again.
  subroutine lock_mpi(self, stat, errmsg)
    class(ringfuse_trainer), intent(in) :: self
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_lock_mpi(self%handle), stat, errmsg)
  end subroutine

  subroutine unlock_mpi(self, stat, errmsg)
    class(ringfuse_trainer), intent(in) :: self
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_unlock_mpi(self%handle), stat, errmsg)
  end subroutine

  ! Collective, before MPI_Finalize. With --out it saves a last checkpoint and model.safetensors. Then it frees the
  ! trainer, unless it was refused: the next call finishes without saving.
  subroutine finish(self, stat, errmsg)
    class(ringfuse_trainer), intent(inout) :: self
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int) :: status
    status = c_finish(self%handle)
    if (status == ringfuse_ok) call destroy(self)
    call report(status, stat, errmsg)
  end subroutine

  ! Frees the trainer without waiting for the other ranks, for a job that fails.
  subroutine destroy(self)
    class(ringfuse_trainer), intent(inout) :: self
    call c_destroy(self%handle)
    self%handle = c_null_ptr
  end subroutine

  ! The strides come from the addresses of neighbouring elements. CONTIGUOUS arguments would cost a copy of each
  ! section, and gfortran 12 leaves that copy out for an associate name, so that its halo would be read as data.
  ! An array of a higher rank fits no trainer, and is refused for its shape.
  type(array_view) function view_32(array) result(view)
    real(c_float), intent(in), target :: array(..)
    integer(c_int64_t) :: i(max_rank), j(max_rank)
    view = view_of(type_fp32, shape(array, c_int64_t))
    if (any(view%shape(:rank(array)) < 1)) return
    select rank (a => array)
    rank (0)
      view%data = c_loc(a)
    rank (1)
      call choose_indices(view, lbound(a, kind=c_int64_t), i, j)
      call locate(view, [c_loc(a(i(1))), c_loc(a(j(1)))])
    rank (2)
      call choose_indices(view, lbound(a, kind=c_int64_t), i, j)
      call locate(view, [c_loc(a(i(1), i(2))), c_loc(a(j(1), i(2))), c_loc(a(i(1), j(2)))])
    rank (3)
      call choose_indices(view, lbound(a, kind=c_int64_t), i, j)
      call locate(view, [c_loc(a(i(1), i(2), i(3))), c_loc(a(j(1), i(2), i(3))), c_loc(a(i(1), j(2), i(3))), &
                         c_loc(a(i(1), i(2), j(3)))])
    rank (4)
      call choose_indices(view, lbound(a, kind=c_int64_t), i, j)
      call locate(view, [c_loc(a(i(1), i(2), i(3), i(4))), c_loc(a(j(1), i(2), i(3), i(4))), &
                         c_loc(a(i(1), j(2), i(3), i(4))), c_loc(a(i(1), i(2), j(3), i(4))), &
                         c_loc(a(i(1), i(2), i(3), j(4)))])
    rank (5)
      call choose_indices(view, lbound(a, kind=c_int64_t), i, j)
      call locate(view, [c_loc(a(i(1), i(2), i(3), i(4), i(5))), c_loc(a(j(1), i(2), i(3), i(4), i(5))), &
                         c_loc(a(i(1), j(2), i(3), i(4), i(5))), c_loc(a(i(1), i(2), j(3), i(4), i(5))), &
                         c_loc(a(i(1), i(2), i(3), j(4), i(5))), c_loc(a(i(1), i(2), i(3), i(4), j(5)))])
    end select
  end function

  type(array_view) function view_64(array) result(view)
    real(c_double), intent(in), target :: array(..)
    integer(c_int64_t) :: i(max_rank), j(max_rank)
    view = view_of(type_fp64, shape(array, c_int64_t))
    if (any(view%shape(:rank(array)) < 1)) return
    select rank (a => array)
    rank (0)
      view%data = c_loc(a)
    rank (1)
      call choose_indices(view, lbound(a, kind=c_int64_t), i, j)
      call locate(view, [c_loc(a(i(1))), c_loc(a(j(1)))])
    rank (2)
      call choose_indices(view, lbound(a, kind=c_int64_t), i, j)
      call locate(view, [c_loc(a(i(1), i(2))), c_loc(a(j(1), i(2))), c_loc(a(i(1), j(2)))])
    rank (3)
      call choose_indices(view, lbound(a, kind=c_int64_t), i, j)
      call locate(view, [c_loc(a(i(1), i(2), i(3))), c_loc(a(j(1), i(2), i(3))), c_loc(a(i(1), j(2), i(3))), &
                         c_loc(a(i(1), i(2), j(3)))])
    rank (4)
      call choose_indices(view, lbound(a, kind=c_int64_t), i, j)
      call locate(view, [c_loc(a(i(1), i(2), i(3), i(4))), c_loc(a(j(1), i(2), i(3), i(4))), &
                         c_loc(a(i(1), j(2), i(3), i(4))), c_loc(a(i(1), i(2), j(3), i(4))), &
                         c_loc(a(i(1), i(2), i(3), j(4)))])
    rank (5)
      call choose_indices(view, lbound(a, kind=c_int64_t), i, j)
      call locate(view, [c_loc(a(i(1), i(2), i(3), i(4), i(5))), c_loc(a(j(1), i(2), i(3), i(4), i(5))), &
                         c_loc(a(i(1), j(2), i(3), i(4), i(5))), c_loc(a(i(1), i(2), j(3), i(4), i(5))), &
                         c_loc(a(i(1), i(2), i(3), j(4), i(5))), c_loc(a(i(1), i(2), i(3), i(4), j(5)))])
    end select
  end function

  type(array_view) function view_labels(array) result(view)
    integer, intent(in), target :: array(..)
    integer(c_int64_t) :: i(max_rank), j(max_rank)
    view = view_of(merge(type_int64, type_int32, storage_size(0) == 64), shape(array, c_int64_t))
    if (any(view%shape(:rank(array)) < 1)) return
    select rank (a => array)
    rank (0)
      view%data = c_loc(a)
    rank (1)
      call choose_indices(view, lbound(a, kind=c_int64_t), i, j)
      call locate(view, [c_loc(a(i(1))), c_loc(a(j(1)))])
    rank (2)
      call choose_indices(view, lbound(a, kind=c_int64_t), i, j)
      call locate(view, [c_loc(a(i(1), i(2))), c_loc(a(j(1), i(2))), c_loc(a(i(1), j(2)))])
    end select
  end function

  type(array_view) function view_of(type, lengths) result(view)
    integer(c_int32_t), intent(in) :: type
    integer(c_int64_t), intent(in) :: lengths(:)
    view%type = type
    view%dimensions = size(lengths, kind=c_int32_t)
    view%shape(:size(lengths)) = lengths
    ! A length of -1 means assumed size, which is refused. gfortran refuses that when it compiles the call, and has
    ! negative lengths for some empty arrays.
    if (index(compiler_version(), "GCC") > 0) view%shape = max(view%shape, 0_c_int64_t)
  end function

  ! Gives the first and second index of each dimension; twice the first where there is only one.
  subroutine choose_indices(view, lower_bounds, first, second)
    type(array_view), intent(in) :: view
    integer(c_int64_t), intent(in) :: lower_bounds(:)
    integer(c_int64_t), intent(out) :: first(max_rank), second(max_rank)
    first = 1
    first(:size(lower_bounds)) = lower_bounds
    second = merge(first + 1, first, view%shape(:max_rank) > 1)
  end subroutine

  ! `elements` are the first one, and its neighbour in each dimension.
  subroutine locate(view, elements)
    type(array_view), intent(inout) :: view
    type(c_ptr), intent(in) :: elements(0:)
    integer(c_intptr_t) :: bytes, distance
    integer :: axis
    bytes = merge(8_c_intptr_t, 4_c_intptr_t, view%type == type_fp64 .or. view%type == type_int64)
    view%data = elements(0)
    do axis = 1, view%dimensions
      distance = transfer(elements(axis), bytes) - transfer(elements(0), bytes)
      view%strides(axis) = distance/bytes
      if (mod(distance, bytes) /= 0) view%data = c_null_ptr  ! Only in a packed type; it is refused as not aligned.
    end do
  end subroutine

  subroutine pass_arrays(callee, self, inputs, others, stat, errmsg)
    procedure(c_call_with_arrays) :: callee
    type(ringfuse_trainer), intent(in) :: self
    type(array_view), value, target :: inputs, others
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_buffer) :: first, second
    first = c_buffer(inputs%data, c_loc(inputs%shape), c_loc(inputs%strides), inputs%dimensions, inputs%type, -1)
    second = c_buffer(others%data, c_loc(others%shape), c_loc(others%strides), others%dimensions, others%type, -1)
    call report(callee(self%handle, first, second), stat, errmsg)
  end subroutine

  subroutine report(status, stat, errmsg)
    integer(c_int), intent(in) :: status
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    character(kind=c_char), pointer :: letters(:)
    if (present(stat)) stat = ringfuse_ok
    if (status == ringfuse_ok) return
    call c_f_pointer(c_error(), letters, [c_length(c_error())])
    call fail(status, transfer(letters, repeat(" ", size(letters))), stat, errmsg)
  end subroutine

  ! It stops with the exit status that the `ringfuse` command would have.
  subroutine fail(status, message, stat, errmsg)
    integer(c_int), intent(in) :: status
    character(*), intent(in) :: message
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    if (present(errmsg)) errmsg = message
    if (present(stat)) then
      stat = status
      return
    end if
    write (error_unit, "(a)") "ringfuse: error: "//message
    flush (error_unit)
    if (status == ringfuse_refused) error stop 2
    error stop 1
  end subroutine

end module
