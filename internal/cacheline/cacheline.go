// Package cacheline loads memory into the processor's cache ahead of its use. Go has no instruction for that, so it
// reads the memory, and the caller keeps the sum, lest the compiler drop the reads.
package cacheline

// Touch reads a byte of each cache line at the start of data. The processor follows more by itself.
func Touch(data []byte) (sum int) {
	const line, most = 64, 512
	for at := min(len(data), most) - 1; at >= 0; at -= line {
		sum += int(data[at]) + int(data[0])
	}
	return sum
}
