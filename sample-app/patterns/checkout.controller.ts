import { Body, Controller, Post } from '@nestjs/common';
import {
  NewOrder,
  type Order,
  OrderRepository,
} from '../shop/order.repository.js';

/**
 * Unsafe: the browser sends one Idempotency-Key for one basket, but
 * nothing reads it. Every request makes an order.
 */
@Controller('patterns/checkout')
export class CheckoutController {
  constructor(private readonly orders: OrderRepository) {}

  @Post()
  submit(@Body({ schema: NewOrder }) order: NewOrder): Promise<Order> {
    return this.orders.add(order.productId);
  }
}
