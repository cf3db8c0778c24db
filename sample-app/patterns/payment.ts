/**
 * What a payment provider's webhook says. It sends the same `id` again
 * if the answer is slow.
 */
export interface Payment {
  id: string;
  productId: number;
}
