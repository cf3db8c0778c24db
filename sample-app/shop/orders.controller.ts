import { Body, Controller, Post } from '@nestjs/common';
import { Idempotent } from 'nestjs-redisson';
import { NewOrder, type Order } from './order.repository.js';
import { OrdersService } from './orders.service.js';

@Controller('orders')
export class OrdersController {
  constructor(private readonly orders: OrdersService) {}

  /** A retry with the same Idempotency-Key gets the first order, and makes no second one. */
  @Post()
  @Idempotent()
  place(@Body({ schema: NewOrder }) { productId }: NewOrder): Promise<Order> {
    return this.orders.place(productId);
  }

  @Post('unguarded')
  placeUnguarded(@Body({ schema: NewOrder }) { productId }: NewOrder): Promise<Order> {
    return this.orders.placeUnguarded(productId);
  }
}
