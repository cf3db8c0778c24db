import { Body, Controller, Post } from '@nestjs/common';
import { Idempotent } from 'nestjs-redisson';
import {
  NewOrder,
  type Order,
  OrderRepository,
} from '../shop/order.repository.js';

/**
 * The browser sends one Idempotency-Key for one basket. A repeat, on
 * any replica, gets 409 while the first request runs, and afterwards
 * the response of the first.
 */
@Controller('patterns/idempotent-checkout')
export class IdempotentCheckoutController {
  constructor(private readonly orders: OrderRepository) {}

  @Post()
  @Idempotent()
  submit(@Body({ schema: NewOrder }) order: NewOrder): Promise<Order> {
    return this.orders.add(order.productId);
  }
}
