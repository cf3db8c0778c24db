/** Counts a value's size while it is walked, so that a huge one is given up before it has been copied. */
export type Spend = (bytes: number) => void;

export function budgetOf(maxBytes: number): Spend {
  let spent = 0;
  return (bytes) => {
    if ((spent += bytes) > maxBytes) throw new Error(`it exceeds maxValueBytes, ${maxBytes} bytes`);
  };
}
