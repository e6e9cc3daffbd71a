// Launches kernels while other goroutines allocate, and recover from the faults by which Go finds nil.
package main

// #cgo LDFLAGS: -llaunches
// int launch(int times);
// int launchBadly(void);
import "C"

import "fmt"

var kept []int
var nowhere *int

func allocateAndFault() {
	defer func() { recover() }()
	kept = make([]int, 1000)
	*nowhere = 1
}

func main() {
	for i := 0; i < 2; i++ {
		go func() {
			for {
				allocateAndFault()
			}
		}()
	}
	launched := 0
	for batch := 0; batch < 1000; batch++ {
		launched += int(C.launch(1000))
	}
	fmt.Println(launched, "launches, then error", C.launchBadly())
}
