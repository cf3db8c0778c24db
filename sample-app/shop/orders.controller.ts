import { Body, Controller, Post } from '@nestjs/common';
import { z } from 'zod';
import type { Order } from './order.repository.js';
import { OrdersService } from './orders.service.js';

const NewOrder = z.strictObject({ productId: z.int().positive() });
type NewOrder = z.infer<typeof NewOrder>;

@Controller('orders')
export class OrdersController {
  constructor(private readonly orders: OrdersService) {}

  @Post()
  place(@Body({ schema: NewOrder }) { productId }: NewOrder): Promise<Order> {
    return this.orders.place(productId);
  }

  @Post('unguarded')
  placeUnguarded(@Body({ schema: NewOrder }) { productId }: NewOrder): Promise<Order> {
    return this.orders.placeUnguarded(productId);
  }
}
