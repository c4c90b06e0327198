package berth

import "unsafe"

// The host asks cabi_realloc for room for every string that it passes in, and so does the WASI
// adapter, once, while the Go runtime is still starting. That function may call no import, but Go's
// allocator reads the clock when it collects garbage. So the room comes from a fixed arena, which
// is free again as soon as the strings have been copied out.
var (
	// arena has room for a page of a list, or for nearly any request.
	arena [2 << 20]byte
	// arena[:floor] is the adapter's, and arena[floor:used] holds strings not yet copied.
	floor, used uintptr
	// overflow keeps alive what did not fit.
	overflow [][]uint64
)

func init() { floor = used }

// realloc never has to move anything: strings are UTF-8 on both sides, so their size is known.
// It has no stack check, since that is also where a goroutine yields to the scheduler.
//
//go:wasmexport cabi_realloc
//go:nosplit
func realloc(_ unsafe.Pointer, _, align, size uintptr) unsafe.Pointer {
	base := unsafe.Pointer(&arena)
	start := (uintptr(base)+used+align-1)&^(align-1) - uintptr(base)
	if start+size >= uintptr(len(arena)) {
		pauseClocks(true)
		pin()
		room := allocateOverflow(size)
		unpin()
		pauseClocks(false)
		return room
	}
	used = start + size
	return unsafe.Add(base, start)
}

//go:noinline
func allocateOverflow(size uintptr) unsafe.Pointer {
	room := make([]uint64, size/8+1)
	overflow = append(overflow, room)
	return unsafe.Pointer(&room[0])
}

// While a goroutine is pinned, no garbage collection begins. That would poll the host for timers.
//
//go:linkname pin runtime.procPin
func pin() int

//go:linkname unpin runtime.procUnpin
func unpin()

// pauseClocks has the adapter answer with its last readings, without calling the host.
//
//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClocks(paused bool)

// release frees all that the host has passed in.
func release() {
	used, overflow = floor, nil
}

// view gives the elements at an address that the host wrote. It lasts until release.
func view[T any](address, length uint32) []T {
	return unsafe.Slice((*T)(unsafe.Add(nil, address)), length)
}
